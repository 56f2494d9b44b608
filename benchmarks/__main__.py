"""Run every benchmark, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

topics = sys.argv[1:] or [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"), reverse=True)
    if "\ndef main(" in path.read_text(encoding="utf-8")
]
failed = [
    topic
    for topic in topics
    if subprocess.run([sys.executable, "-m", f"benchmarks.{topic}"], check=False).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
