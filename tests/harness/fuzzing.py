"""Runs a fuzzer from some seeds: for a count of inputs, or for FUZZ_SECONDS."""

import fnmatch
import os
import re
from collections import namedtuple

from harness import BUILD

LEAST_FINDS = 5
OPTIONS = ["-timeout=30", "-rss_limit_mb=4096", "-seed=1", "-print_funcs=0", "-reload=0"]
# Many inputs' worth of freed memory. A brief run would spend long on filling the default 256 MB.
SANITIZER = {"ASAN_OPTIONS": "quarantine_size_mb=32"}

# `reach` has shell patterns, for what the target must tell that it made of the data: fuzz_target.h.
Seed = namedtuple("Seed", "data reach")


def run(host, name, arguments, settings):
    with open(host.directory / "log", "w") as log:
        options = {"stdout": log, "stderr": log, "env": SANITIZER | os.environ | settings}
        with host.spawn(BUILD / "fuzz" / name, *arguments, **options) as fuzzer:
            status = fuzzer.wait()
    log = host.read("log")
    assert status == 0, log[-5000:]
    return log


def check_reach(host, name, seeds, settings):
    files = [f"corpus/{number}" for number in range(len(seeds))]
    for file, seed in zip(files, seeds, strict=True):
        (host.directory / file).write_bytes(seed.data)
    logs = run(host, name, files, settings | {"FUZZ_TELLS_REACH": "1"}).split("Running: ")[1:]
    for file, seed, log in zip(files, seeds, logs, strict=True):
        reached = set(re.findall(r"^reached: (.*)", log, re.M))
        missed = [want for want in seed.reach if not fnmatch.filter(reached, want)]
        assert seed.reach and not missed, f"{file} misses {missed}, and reaches {sorted(reached)}"


def fuzz(host, name, seeds, runs, *options, **settings):
    """`settings` go into the target's environment."""
    (host.directory / "corpus").mkdir()
    check_reach(host, name, seeds, settings)
    seconds = os.environ.get("FUZZ_SECONDS")
    # The entropic schedule takes a tenth of a brief run, so only a long one has it.
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={runs}", "-entropic=0"]
    log = run(host, name, [*length, *OPTIONS, *options, "corpus"], settings)
    at_first, kept = map(int, re.findall(r"\t(?:INITED|DONE) .* corp: (\d+)", log))
    assert kept - at_first >= LEAST_FINDS, f"{name} finds no new paths: does it reach its parser?"
