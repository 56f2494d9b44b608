"""The versions that a bug report needs."""

import platform
import re
from importlib import metadata

import zonewise


def versions() -> dict[str, str]:
    """Zonewise, Python, the system, the native libraries, and each package that it can use."""
    import pyproj
    import rasterio
    import shapely

    found = {
        "zonewise": zonewise.__version__,
        "Python": platform.python_version(),
        "System": platform.platform(),
        "GDAL": rasterio.__gdal_version__,
        "PROJ": pyproj.proj_version_str,
        "GEOS": shapely.geos_version_string,
    }
    for requirement in metadata.requires("zonewise") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        if name not in found and not re.search(r"extra == .dev.", requirement):
            try:
                found[name] = metadata.version(name)
            except metadata.PackageNotFoundError:
                found[name] = "not installed"
    return found
