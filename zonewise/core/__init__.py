"""What every layer shares: zones, tables, datasets, indices, periods, grids and errors."""
