"""The command line, run as a user runs it."""

import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "zonewise"]


def zonewise(*arguments, cwd=None, env=None):
    environment = {key: value for key, value in os.environ.items() if key != "ZONEWISE_DEBUG"}
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        check=False,
    )
