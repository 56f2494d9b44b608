"""U-Net++ for the fields, with an RCF branch for their edges."""

from typing import NamedTuple

from zonewise.deep.backend import Tensor, functional, nn, torch

#: Channels at each of the five levels, and at the decoder's end.
WIDTHS = (16, 24, 32, 48, 64, 16)
#: Sides must be a multiple of this many cells, and no cell sees further than `REACH` cells.
MULTIPLE, REACH = 16, 112
_SIDE_WIDTH = 8


class Logits(NamedTuple):
    """Over (batch, 1, row, column). `sides` are RCF's edges, each at its own level's size."""

    field: Tensor
    edge: Tensor | None
    sides: list[Tensor]


class OutlineNetwork(nn.Module):
    """U-Net++ (Zhou et al. 2018, doi:10.1007/978-3-030-00889-5_1), as MONAI builds it.

    The edge branch is RCF (Liu et al. 2017, doi:10.1109/CVPR.2017.622) on the same encoder: every
    convolution of a level feeds that level's edge map, and the maps are fused. The network works
    on cells of `stride` pixels a side and answers for each pixel, which saves most of the time.
    """

    def __init__(
        self, channels: int, stride: int, edges: bool, widths: tuple[int, ...] = WIDTHS
    ) -> None:
        from monai.networks.nets import BasicUNetPlusPlus

        super().__init__()
        self.stride, self.edges = stride, edges
        self.stem = nn.Sequential(
            nn.Conv2d(channels, widths[0], stride + 2, stride, padding=1, bias=False),
            nn.BatchNorm2d(widths[0]),
            nn.ReLU(inplace=True),
        )
        # Batch statistics are fixed after training, so a pixel's answer is the same in any tile.
        self.unet = BasicUNetPlusPlus(
            spatial_dims=2,
            in_channels=widths[0],
            out_channels=(1 + edges) * stride**2,
            features=widths,
            act=("relu", {"inplace": True}),
            norm="batch",
            bias=False,
        )
        if edges:
            self.taps = nn.ModuleList(
                nn.Conv2d(width, _SIDE_WIDTH, 1) for width in widths[:5] for _ in range(2)
            )
            self.scores = nn.ModuleList(nn.Conv2d(_SIDE_WIDTH, 1, 1) for _ in range(5))
            self.fuse = nn.Conv2d(5, stride**2, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> Logits:
        cells = self.stem(image.contiguous(memory_format=torch.channels_last))
        decoded, encoded = self._unet_with_encoder(cells)
        maps = functional.pixel_shuffle(decoded, self.stride)
        if not self.edges:
            return Logits(maps, None, [])
        tapped = [tap(values) for tap, values in zip(self.taps, encoded, strict=True)]
        sides = [score(tapped[2 * k] + tapped[2 * k + 1]) for k, score in enumerate(self.scores)]
        fused = self.fuse(torch.cat([_enlarged(side, 2**k) for k, side in enumerate(sides)], 1))
        edge = maps[:, 1:] + functional.pixel_shuffle(fused, self.stride)
        return Logits(maps[:, :1], edge, sides)

    def _unet_with_encoder(self, cells: Tensor) -> tuple[Tensor, list[Tensor]]:
        """U-Net++'s output, and that of each of its encoder's ten convolutions."""
        lower = [getattr(self.unet, f"conv_{level}_0").convs for level in range(1, 5)]
        encoded: list[Tensor] = []
        hooks = [
            layer.register_forward_hook(lambda _layer, _input, output: encoded.append(output))
            for level in (self.unet.conv_0_0, *lower)
            for layer in level
        ]
        try:
            return self.unet(cells)[0], encoded
        finally:
            for hook in hooks:
                hook.remove()


def _enlarged(values: Tensor, factor: int) -> Tensor:
    """Bilinear enlargement as two products, since `interpolate` does not repeat on a GPU."""

    def weights(size: int) -> Tensor:
        identity = torch.eye(size, device=values.device)[None]
        return functional.interpolate(identity, scale_factor=factor, mode="linear")[0]

    if factor == 1:
        return values
    return weights(values.shape[-2]).T @ values @ weights(values.shape[-1])
