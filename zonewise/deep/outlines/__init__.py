"""Field outlines from imagery: evidence per pixel, then regions, then polygons."""
