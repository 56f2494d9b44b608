"""What the benchmarks share: timing, result tables and the public data's place."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
#: Generated inputs are kept here between runs.
SCRATCH = Path(__file__).resolve().parent / "data"


class Timing(NamedTuple):
    cpu_s: float
    wall_s: float
    result: Any


def timed(work: Callable[[], Any], repeats: int = 1) -> Timing:
    """The least CPU and wall time of `repeats` calls, with the last result."""
    cpu, wall = [], []
    for _ in range(repeats):
        cpu_start, wall_start = time.process_time(), time.perf_counter()
        result = work()
        cpu.append(time.process_time() - cpu_start)
        wall.append(time.perf_counter() - wall_start)
    return Timing(min(cpu), min(wall), result)


def has_data(*names: str) -> bool:
    """Whether these public data sets are there; says so when they are not."""
    missing = [name for name in names if not (SHARED_DATA / name).is_dir()]
    if missing:
        print(f"Skipped: ../shared/data lacks {', '.join(missing)}.")
    return not missing


def print_table(title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows as a Markdown table, ready for the docs."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return str(value)

    print(f"\n{title}\n")
    print("| " + " | ".join(rows[0]) + " |")
    print("|" + "---|" * len(rows[0]))
    for row in rows:
        print("| " + " | ".join(cell(value) for value in row.values()) + " |", flush=True)
