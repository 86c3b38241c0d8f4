"""Runs a fuzzer on the directory `corpus`: for some inputs, or for FUZZ_SECONDS."""

import os
import re

from harness import BUILD

LEAST_FINDS = 5


def fuzz(host, name, runs, *options):
    seconds = os.environ.get("FUZZ_SECONDS")
    length = f"-max_total_time={seconds}" if seconds else f"-runs={runs}"
    limits = [length, "-timeout=30", "-rss_limit_mb=4096", "-seed=1", "-print_funcs=0"]
    with open(host.directory / "log", "w") as log:
        command = [BUILD / "fuzz" / name, *limits, *options, "corpus"]
        with host.spawn(*command, stdout=log, stderr=log) as fuzzer:
            status = fuzzer.wait()
    log = host.read("log")
    assert status == 0, log[-5000:]
    # Inputs that are turned away before the parser never crash it either.
    seeds, kept = map(int, re.findall(r"\t(?:INITED|DONE) .* corp: (\d+)", log))
    assert kept - seeds >= LEAST_FINDS, f"{name} finds no new paths: does it reach its parser?"
