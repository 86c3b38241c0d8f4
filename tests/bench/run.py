"""run.py [NAME...]: runs the benchmarks in this directory, and prints one table.

Each is a module whose measure(host, build) returns Figures.
"""

import importlib
import sys
import tempfile

from harness.builds import build_workload
from harness.machines import Host

TITLES = {
    "stacks": "Stacks",
    "assembly": "Assembly: complete; with `--unwinder user`; unwound in BPF; checked by stepping",
    "sample_cost": "A sample's cost to the target",
    "footprint": "profbpf's own cost, on redis-server",
    "python": "Python",
    "hosts": "Many processes",
    "busy_host": "With 64 busy threads on each core",
    "waits": "Time off the CPU",
    "labels": "Labels",
    "calls": "Calls and zones",
    "coroutines": "Coroutines",
    "awaits": "Await chains",
    "allocations": "Allocations",
    "overhead": "The limit on probes",
    "daemon": "The daemon",
    "recording": "Reading recordings",
    "page": "A page with 100,000 distinct stacks",
    "soak": "The daemon, in a soak test",
}
HEADINGS = ("", "profbpf", "Peer", "Floor", "Ratio", "Target")


def print_row(cells):
    print(f"| {' | '.join(cells)} |".replace("  ", " "), flush=True)


def main():
    print_row(HEADINGS)
    print("|---" * len(HEADINGS) + "|")
    for name in sys.argv[1:] or [name for name in TITLES if name != "soak"]:
        print_row([f"**{TITLES[name]}**", *[""] * (len(HEADINGS) - 1)])
        with tempfile.TemporaryDirectory() as own:
            for figure in importlib.import_module(name).measure(Host(own), build_workload):
                print_row(figure.cells())


if __name__ == "__main__":
    main()
