"""Zonewise turns polygons and a few labels into a map that its maker can defend."""

__version__ = "0.1.0"
