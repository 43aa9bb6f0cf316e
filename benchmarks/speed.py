"""The Python timings in docs/speed.md, as Markdown: python benchmarks/speed.py [script ...]

Each script runs in a process of its own, so that one's threads and memory do not slow the next.
"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = [
    "default",
    "engine",
    "scale",
    "approximate",
    "calls",
    "scores",
    "adapters",
    "diagnosis --time",
    "streams --parts timings",
]

if __name__ == "__main__":
    for name, *options in map(str.split, sys.argv[1:] or SCRIPTS):
        subprocess.run(
            [sys.executable, Path(__file__).with_name(f"{name}.py"), *options], check=True
        )
