"""Runs a fuzzer on the directory `corpus`: briefly, or for FUZZ_SECONDS."""

import os

from harness import BUILD


def fuzz(host, name, seconds, *options):
    seconds = os.environ.get("FUZZ_SECONDS", seconds)
    limits = [f"-max_total_time={seconds}", "-timeout=30", "-rss_limit_mb=4096", "-seed=1"]
    with open(host.directory / "log", "w") as log:
        command = [BUILD / "fuzz" / name, *limits, *options, "corpus"]
        with host.spawn(*command, stdout=log, stderr=log) as fuzzer:
            status = fuzzer.wait()
    assert status == 0, host.read("log")[-5000:]
    assert "Done " in host.read("log")
