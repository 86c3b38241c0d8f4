"""Seeded runs of the fuzzer of task readers, each on a real process that is stopped."""

import os
import signal

import pytest

from harness import WORKLOADS
from harness.fuzzing import Seed, fuzz
from harness.toolchains import STRIPPED

RUNS = 1_500
# It changes nothing, and so reaches all that the process has.
UNCHANGED = b"\0"


def fuzz_process(host, command, *reach):
    with host.workload(*command) as target:
        target.send_signal(signal.SIGSTOP)
        os.waitpid(target.pid, os.WUNTRACED)
        fuzz(
            host,
            "fuzz_tasks",
            [Seed(UNCHANGED, reach)],
            RUNS,
            "-max_len=225",
            "-len_control=0",
            FUZZ_PID=str(target.pid),
        )


@pytest.mark.parametrize("release", ["1.19", "local"])
def test_go(host, toolchains, release):
    program = toolchains.build_with_go(release, "goparked", STRIPPED)
    fuzz_process(host, [program, "park", 2], "main.readReply", "labels")


@pytest.mark.parametrize(("release", "mode"), [(None, "c"), (None, "python"), ("3.14", "c")])
def test_asyncio(host, toolchains, release, mode):
    python = (
        toolchains.from_conda(f"python={release}") / "bin/python3"
        if release
        else "/usr/bin/python3"
    )
    command = [python, WORKLOADS / "parked.py", mode, 2]
    fuzz_process(host, command, "read_reply", "labels", "awaiters", "second loop")


@pytest.mark.parametrize(
    ("arguments", "reach"),
    [(["multi"], ["*read_reply", "awaiters"]), (["single", "several"], ["parked::listen"])],
)
def test_tokio(host, toolchains, arguments, reach):
    program = toolchains.tokio_tasks("debug info").with_name("parked")
    fuzz_process(host, [program, *arguments], *reach)
