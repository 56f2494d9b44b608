"""Scenes as users have them, found, dated, calibrated and composited."""
