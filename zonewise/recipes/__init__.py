"""The five methods. Each is a module with a `RECIPE`, a template and a demo of the same name."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from zonewise.core.errors import find_name

if TYPE_CHECKING:
    from zonewise.recipes.base import Recipe

TEMPLATES = Path(__file__).parent / "templates"


def recipe_name(name: str) -> str:
    """The recipe that `name` spells."""
    return find_name(name, sorted(t.stem for t in TEMPLATES.glob("*.toml")), "Zonewise", "recipe")


def find_recipe(name: str) -> "Recipe":
    return import_module(f"zonewise.recipes.{recipe_name(name)}").RECIPE
