"""run.py [NAME...]: runs the benchmarks in this directory, and prints one table.

Each is a module whose measure(host, build) returns rows of (what, ours, the peer's, the target).
"""

import importlib
import sys
import tempfile
from pathlib import Path

from harness.builds import Builder
from harness.machines import Host

APART = ("run", "soak")
HEADINGS = ("Measure", "profbpf", "Peer", "Target")


def main():
    here = Path(__file__)
    names = sys.argv[1:] or sorted(p.stem for p in here.parent.glob("*.py") if p.stem not in APART)
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        build = Builder(Path(directory) / "workloads")
        for name in names:
            print(f"Measuring {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as own:
                rows += importlib.import_module(name).measure(Host(own), build)
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    for row in (HEADINGS, ["-" * width for width in widths], *rows):
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


if __name__ == "__main__":
    main()
