"""DABNet's encoder (Li et al. 2019, arXiv:1907.11357), pooled over a parcel."""

from zonewise.deep.backend import Dropout, Tensor, functional, nn, torch
from zonewise.deep.classifier import Headed

#: Half the paper's channels, and dilations that fit a chip where the paper's fit a street scene.
WIDTH = 16
DILATIONS = ((2, 2), (1, 2, 4))
FEATURES = 64
_TONE = 0.2


def _activated(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def _convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), *_activated(after))


def _depthwise(channels: int, dilation: int) -> nn.Sequential:
    """A 3 × 3 convolution of each channel, as a 3 × 1 and a 1 × 3."""
    layers = nn.Sequential()
    for size, reach in (((3, 1), (dilation, 0)), ((1, 3), (0, dilation))):
        layers.append(nn.Conv2d(channels, channels, size, 1, reach, dilation, channels, bias=False))
        layers.extend(_activated(channels))
    return layers


class Bottleneck(nn.Module):
    """The depthwise asymmetric bottleneck: a near and a dilated branch, added to the input."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        half = channels // 2
        self.narrow = nn.Sequential(*_activated(channels), *_convolution(channels, half))
        self.near, self.far = _depthwise(half, 1), _depthwise(half, dilation)
        self.widen = nn.Sequential(*_activated(half), nn.Conv2d(half, channels, 1, bias=False))

    def forward(self, values: Tensor) -> Tensor:
        narrow = self.narrow(values)
        return values + self.widen(self.near(narrow) + self.far(narrow))


class Encoder(nn.Module):
    """From chips, whose last channel is 1 inside the parcel, to features."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _convolution(channels, WIDTH, 2), _convolution(WIDTH, WIDTH), _convolution(WIDTH, WIDTH)
        )
        self.downs, self.blocks = nn.ModuleList(), nn.ModuleList()
        before = WIDTH
        for stage, dilations in enumerate(DILATIONS, 1):
            width = WIDTH * 2**stage
            self.downs.append(_convolution(before + channels, width, 2))
            self.blocks.append(nn.Sequential(*(Bottleneck(width, each) for each in dilations)))
            before = 2 * width
        self.end = nn.Sequential(
            *_activated(before), nn.Conv2d(before, FEATURES, 1, bias=False), *_activated(FEATURES)
        )
        self.tone = nn.Linear(2 * (channels - 1), FEATURES)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, chips: Tensor) -> Tensor:
        chips, tone = _pattern_and_tone(chips)
        chips = chips.contiguous(memory_format=torch.channels_last)
        values = self.stem(chips)
        for down, block in zip(self.downs, self.blocks, strict=True):
            chips = functional.avg_pool2d(chips, 2)
            entering = down(torch.cat([values, chips], 1))
            values = torch.cat([block(entering), entering], 1)
        inside = functional.avg_pool2d(chips[:, -1:], 2)
        return _mean(self.end(values), inside).flatten(1) + _TONE * self.tone(tone)


def _pattern_and_tone(chips: Tensor) -> tuple[Tensor, Tensor]:
    """Chips at one brightness and contrast, and those two, which would drown the pattern."""
    values, inside = chips[:, :-1], chips[:, -1:]
    mean = _mean(values, inside)
    spread = _mean((values - mean) ** 2, inside).sqrt() + 0.02
    pattern = torch.cat([(values - mean) / spread * inside, inside], 1)
    return pattern, torch.cat([mean, spread.log()], 1).flatten(1)


def _mean(values: Tensor, inside: Tensor) -> Tensor:
    total = inside.sum((2, 3), keepdim=True).clamp(min=1e-6)
    return (values * inside).sum((2, 3), keepdim=True) / total


def dabnet(bands: int, classes: int) -> Headed:
    """The encoder under one linear layer."""
    return Headed(Encoder(bands + 1), nn.Sequential(Dropout(0.1), nn.Linear(FEATURES, classes)))
