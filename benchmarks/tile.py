"""Memory for a full Sentinel-2 tile of 10 bands and 8 dates, and start-up time."""

from benchmarks import scenes
from benchmarks.measure import SCRATCH, print_table, python_process

SIDE, DATES = 10_980, 8
_WRITE = f"""
from benchmarks import scenes
scenes.scenes({SIDE}, 1)
scenes.parcels(100_000, {SIDE}).to_parquet(scenes.SCRATCH / "tile-parcels.parquet")
"""


def main() -> None:
    python_process("-c", _WRITE)
    [first] = scenes.scenes(SIDE, 1)
    for month in range(4, 3 + DATES):  # One image under eight dates spares 11 GB of disk.
        if not (link := first.with_name(f"S2_2021-{month:02}-15.tif")).exists():
            link.hardlink_to(first)
    stats = (
        "stats",
        SCRATCH / "tile-parcels.parquet",
        first.parent,
        "-o",
        SCRATCH / "tile.parquet",
    )
    commands = {
        "zonewise --help": ("--help",),
        "zonewise stats: 100,000 parcels, 80 layers": stats,
    }
    rows = []
    for name, arguments in commands.items():
        used = python_process("-m", "zonewise", *arguments)
        rows.append(
            {"Command": name, "CPU s": used.cpu_s, "Wall s": used.wall_s, "Peak GB": used.peak_gb}
        )
    print_table(f"A simulated tile of {SIDE:,}² pixels", rows)


if __name__ == "__main__":
    main()
