"""The LSTM and the temporal CNN. Both take standardised series with NaN in the gaps."""

import math
from collections.abc import Sequence

from zonewise.deep.backend import Dropout, Tensor, nn, torch
from zonewise.deep.classifier import Headed

WIDTH = 96
FEATURES = 128
_WAVES = 4
DROP = 0.3


class Steps(nn.Module):
    """Each step as the networks see it: values, changes, what was observed, and the date.

    A gap holds the straight line between its neighbours and is flagged, so that the network can
    tell it from a measurement. The date is a set of sines and cosines over the season.
    """

    days: Tensor

    def __init__(self, bands: int, days: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("days", torch.tensor(days, dtype=torch.float32), persistent=False)
        self.width = 3 * bands + 2 * _WAVES

    def forward(self, series: Tensor) -> Tensor:
        """From (batch, step, band) to (batch, step, `width`)."""
        observed = ~series.isnan()
        values = self.filled(series)
        changes = torch.diff(values, dim=1, prepend=values[:, :1])
        share = (self.days - self.days[0]) / (self.days[-1] - self.days[0])
        angles = math.pi * share[:, None] * 2 ** torch.arange(_WAVES, device=series.device)
        dates = torch.cat([angles.sin(), angles.cos()], 1).expand(len(series), -1, -1)
        return torch.cat([values, 2 * changes, observed.float() - 1, dates], 2)

    def filled(self, series: Tensor) -> Tensor:
        """Gaps filled by straight lines in time, ends held, and 0 for a band never seen."""
        last = len(self.days) - 1
        steps = torch.arange(last + 1, device=series.device)[:, None]
        gaps = series.isnan()
        before = torch.where(gaps, -1, steps).cummax(1).values
        after = torch.where(gaps, last + 1, steps).flip(1).cummin(1).values.flip(1)
        before = torch.where(before < 0, after, before).clamp(max=last)
        after = torch.where(after > last, before, after)
        start, end = self.days[before], self.days[after]
        share = (self.days[:, None] - start) / (end - start).clamp(min=1e-6)
        share = torch.where(after > before, share, 0)
        return torch.lerp(series.gather(1, before), series.gather(1, after), share).nan_to_num(0)


class _Recurrent(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, WIDTH // 2, batch_first=True, bidirectional=True)

    def forward(self, steps: Tensor) -> Tensor:
        return self.lstm(steps)[0]


class _Convolutional(nn.Sequential):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        for before in (inputs, WIDTH, WIDTH):
            self.append(nn.Conv1d(before, WIDTH, 5, padding=2, bias=False))
            self.extend([nn.BatchNorm1d(WIDTH), nn.ReLU()])

    def forward(self, steps: Tensor) -> Tensor:
        return super().forward(steps.transpose(1, 2))


#: The LSTM (Hochreiter and Schmidhuber 1997, doi:10.1162/neco.1997.9.8.1735) runs both ways.
#: TempCNN is that of Pelletier et al. 2019, doi:10.3390/rs11050523.
ARCHITECTURES = {"lstm": _Recurrent, "tempcnn": _Convolutional}


def series_network(architecture: str, bands: int, days: Sequence[float], classes: int) -> Headed:
    """A network whose dense layer sees every step's state, since crops differ in their timing."""
    steps = Steps(bands, days)
    body = nn.Sequential(
        steps,
        nn.Linear(steps.width, WIDTH),
        nn.GELU(),
        ARCHITECTURES[architecture](WIDTH),
        nn.Flatten(),
        Dropout(DROP),
        nn.Linear(WIDTH * len(days), FEATURES, bias=False),
        nn.BatchNorm1d(FEATURES),
        nn.ReLU(),
    )
    return Headed(body, nn.Sequential(Dropout(DROP), nn.Linear(FEATURES, classes)))
