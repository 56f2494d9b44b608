"""Covariate rasters on one grid, as features of sample points and of map cells."""
