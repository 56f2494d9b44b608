"""Networks read more than a table holds, and find it by the zone ids in the table's index."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zonewise.core.errors import InputError, listed


class ByZone:
    """Something for each zone, which every fold's copy of an estimator shares."""

    def __init__(self, ids: pd.Index) -> None:
        if not ids.is_unique:
            repeated = listed(ids[ids.duplicated()].unique())
            raise InputError(f"A network needs one id for each zone, but these repeat: {repeated}.")
        self.ids = ids

    def positions(self, table: Any) -> NDArray[np.intp]:
        """Where the zones of a table's rows are."""
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                "A network finds its input by zone id. Give a DataFrame with that index."
            )
        found = self.ids.get_indexer(table.index)
        if (found < 0).any():
            raise InputError(
                f"The network has no input for the zones {listed(table.index[found < 0])}. "
                "Index the table by the same ids as the series or chips."
            )
        return found

    def __sklearn_clone__(self) -> Self:
        return self


def attached(inputs: Any, kind: str) -> Any:
    """A network's `inputs`, which a loaded model lacks until it is given some."""
    if inputs is None:
        raise InputError(
            f"This model has a network that reads each zone's {kind}, which a table does not hold. "
            f"Use `zonewise remap`, or in Python set the network's `{kind}`."
        )
    return inputs
