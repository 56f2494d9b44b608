"""Simulated inputs for each recipe. Every module has `write_demo(folder) -> project file`."""
