"""Zonewise turns polygons and a few labels into a map that its maker can defend."""

import os
from pathlib import Path

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Numba keeps compiled code beside the package or in the home folder, and fails if it can do
# neither, as in a locked-down container.
if "NUMBA_CACHE_DIR" not in os.environ and not any(
    os.access(folder, os.W_OK)
    for folder in (Path(__file__).parent, os.path.expanduser("~"))  # noqa: PTH111
):
    import tempfile

    _compiled = tempfile.TemporaryDirectory(prefix="zonewise-")
    os.environ["NUMBA_CACHE_DIR"] = _compiled.name
