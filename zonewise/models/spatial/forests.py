"""Random forests that know where the samples are: RF, RFsp, RFsp-MS and RFSI."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from zonewise.core.errors import InputError, did_you_mean
from zonewise.models.spatial.nearest import nearest_samples
from zonewise.models.spatial.samples import Samples, SpatialRegressor
from zonewise.models.spatial.trees import Trees, grow

#: RFsp has a column for each sample, so its work grows with their square.
MOST_DISTANCE_COLUMNS = 2000
#: The scale is chosen on at most this many samples.
_MOST_TRIED = 2000
_GEOGRAPHIES = ("none", "distances", "neighbours")


class SpatialForest(SpatialRegressor):
    """A forest on covariates and on the training samples' geography.

    Parameters
    ----------
    geography
        "none" is a plain forest (RF). "distances" adds the distance to each training sample
        (RFsp; Hengl et al. 2018, doi:10.7717/peerj.5518). "neighbours" adds the values at, and
        distances to, the nearest ones (RFSI; Sekulić et al. 2020, doi:10.3390/rs12101687), with
        their inverse-distance mean and plain mean. A sample is never its own neighbour.
    scales
        Lists of covariates, from the finest scale to the widest. The forest takes the first k
        lists, with the k of the lowest out-of-bag RMSE (RFsp-MS). By default it takes all columns.
    randomised
        Draw each split's threshold at random and grow each tree on all rows, which gives smoother
        maps. False is Breiman's bagged forest, as in the papers.

    Attributes
    ----------
    scale_
        How many of the `scales` after the first were taken.
    """

    def __init__(
        self,
        geography: str = "distances",
        *,
        scales: Sequence[Sequence[str]] | None = None,
        neighbours: int = 8,
        trees: int = 200,
        randomised: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.geography = geography
        self.scales = scales
        self.neighbours = neighbours
        self.trees = trees
        self.randomised = randomised
        self.random_state = random_state

    def _fit(self, samples: Samples) -> None:
        if self.geography not in _GEOGRAPHIES:
            hint = did_you_mean(self.geography, _GEOGRAPHIES)
            raise InputError(f"geography cannot be {self.geography!r}. {hint}")
        if self.geography == "distances" and len(samples.xy) > MOST_DISTANCE_COLUMNS:
            raise InputError(
                f"RFsp takes at most {MOST_DISTANCE_COLUMNS:,} samples, since it has a column for "
                f"each, and there are {len(samples.xy):,}. Use RFSI."
            )
        self._tree = KDTree(samples.xy)
        where, seed = self._where(samples.xy, own=True), self.random_state or 0
        choices: list[list[str]] = []
        for added in self.scales or [list(samples.covariates)]:
            present = [name for name in added if name in samples.covariates]
            choices.append((choices[-1] if choices else []) + present)

        def matrix(columns: list[str]) -> np.ndarray:
            return np.hstack([samples.covariates[columns], where], dtype=np.float32)

        tried = np.random.default_rng(seed).permutation(len(where))[:_MOST_TRIED]

        def error(columns: list[str]) -> float:
            values, trials = samples.values[tried], max(self.trees // 4, 1)
            unseen = grow(matrix(columns)[tried], values, trials, self.randomised, True, seed)[1]
            return float(np.nansum((unseen - values) ** 2) / max(np.isfinite(unseen).sum(), 1))

        scale = int(np.argmin(list(map(error, choices)))) if len(choices) > 1 else 0
        self.columns_ = choices[scale]
        bagged = not self.randomised
        trees, _ = grow(matrix(self.columns_), samples.values, self.trees, not bagged, bagged, seed)
        self.arrays_ |= trees._asdict() | {"scale": np.array(scale)}

    def _prepare(self) -> None:
        self._tree, self.scale_ = KDTree(self.arrays_["xy"]), int(self.arrays_["scale"])

    def _predict(self, xy: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        trees = Trees(*(self.arrays_[name] for name in Trees._fields))
        return trees.predict(np.hstack([covariates, self._where(xy)], dtype=np.float32))

    def _where(self, xy: np.ndarray, own: bool = False) -> np.ndarray:
        """The columns of geography. The samples' `own` rows leave themselves out."""
        count = min(self.neighbours, self._tree.n - 1)
        if self.geography == "distances":
            return cdist(xy, self._tree.data)
        if self.geography == "none" or count < 1:
            return np.zeros((len(xy), 1))
        distances, nearest = nearest_samples(self._tree, xy, count + own)
        distances, values = distances[:, own:], self.arrays_["values"][nearest[:, own:]]
        weights = 1 / np.maximum(distances, 1e-3) ** 2
        weighted = np.einsum("ij,ij->i", weights, values) / weights.sum(axis=1)
        return np.column_stack([values, distances, weighted, values.mean(axis=1)])
