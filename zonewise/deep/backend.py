"""PyTorch, set up so that a seed gives one result. Other modules take `torch` from here."""

from collections.abc import Iterator
from contextlib import contextmanager

from zonewise.deep.extra import require_extra

require_extra()

import torch  # noqa: E402
from torch import Tensor, nn  # noqa: E402
from torch.nn import functional  # noqa: E402

__all__ = ["Dropout", "Tensor", "best_device", "functional", "nn", "one_thread", "torch", "turned"]


def best_device() -> torch.device:
    """A CUDA GPU if there is one, set to its repeatable algorithms; otherwise the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    return torch.device("cuda")


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on the calling thread alone, so that sums do not depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Dropout(nn.Module):
    """Dropout from a generator of its own. PyTorch's is shared by folds on other threads."""

    generator: torch.Generator | None = None

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        draws = torch.rand(values.shape, generator=self.generator, device=values.device)
        return values * ((draws >= self.share) / (1 - self.share))


def turned(images: Tensor, turn: int) -> Tensor:
    """Images in one of their eight orientations. Turns 0 to 3 are mirrors, and undo themselves."""
    axes = [axis for bit, axis in ((1, -1), (2, -2)) if turn & bit]
    images = images.flip(axes) if axes else images
    return images.transpose(-1, -2) if turn & 4 else images
