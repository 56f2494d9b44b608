"""Whether the `deep` extra is installed, found out without loading it."""

from importlib.util import find_spec

from zonewise.core.errors import InputError


def require_extra() -> None:
    """Raise an error that names the extra, unless its packages are installed."""
    missing = [name for name in ("torch", "monai", "safetensors") if find_spec(name) is None]
    if missing:
        raise InputError(
            f"Networks need the `deep` extra, and {missing[0]} is not installed. "
            'In Zonewise\'s folder, run: pip install ".[deep]"'
        )
