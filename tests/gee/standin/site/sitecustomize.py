"""Runs first in each subprocess and kernel that is given `StandIn.environment()`."""

import os
import runpy
from pathlib import Path

try:
    wiring = runpy.run_path(str(Path(__file__).parents[1] / "wiring.py"))
    wiring["guard_sockets"](os.environ[wiring["REFUSALS_VARIABLE"]])
    wiring["wire"](os.environ[wiring["URL_VARIABLE"]])
except Exception as error:
    # Python would only print this, and go on unguarded.
    raise SystemExit(f"The stand-in could not be wired: {error!r}") from error
