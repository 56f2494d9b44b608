"""The jobs that every recipe shares: check, compute features, map, and map again."""
