"""The daemon over many windows, many kills, and a disk that fills again and again."""

import json
import os
import random
import subprocess
import time
from pathlib import Path

from harness.cgroups import own_cgroup
from harness.daemons import PLACES, children_of, daemon_on, on_a_small_disk
from harness.figures import Figure
from harness.machines import words
from harness.reports import dump_of
from harness.waiting import wait_until

WINDOWS = 1000
READINGS = 4
KILLS = 100
FILLINGS = 10
LISTEN = ("--listen", "127.0.0.1:0")


def holdings(daemon):
    """The resident bytes and the descriptors of all its processes: the least over a second."""
    pids = [daemon.process.pid, *children_of(daemon.process.pid).values()]
    readings = []
    for _ in range(20):
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
        descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
        readings.append((pages * os.sysconf("SC_PAGE_SIZE"), descriptors))
        time.sleep(0.05)
    return tuple(map(min, zip(*readings, strict=True)))


def many_windows(host, build):
    # Each round runs a file that the daemon has never seen, and brief processes.
    churn = f"""while :; do cp {build("labelled.c")} fresh; ./fresh 0.05; rm fresh;
        {words(build("forks.c"), 20, "/bin/true")}; done"""
    options = ["--window", "100ms", "--rotate", "2s", "-F", 499, "--off-cpu", *LISTEN]
    readings = []
    with (
        own_cgroup(host) as cgroup,
        host.spawn("sh", "-c", cgroup.run("sh", "-c", churn), stdout=subprocess.DEVNULL),
        daemon_on(host, "--cgroup", cgroup.directory, *options) as daemon,
    ):
        for _ in range(READINGS):
            for _ in range(WINDOWS // READINGS // 10):
                daemon.await_windows(10)
                assert daemon.get("/summary?from=-1s")[0] == 200
            readings.append(holdings(daemon))
        assert daemon.status()["restarts"] == 0
        daemon.stop()
    sizes, descriptors = zip(*readings, strict=True)
    what = f"After each {WINDOWS // READINGS} windows with churn"
    return [
        Figure(
            f"{what}: resident",
            ", ".join(f"{size / 1e6:.1f}" for size in sizes) + " MB",
            target="flat",
        ),
        Figure(f"{what}: descriptors", ", ".join(map(str, descriptors)), target="flat"),
    ]


def kills(host, target):
    """Every other one comes while it is still starting."""
    chance, losses = random.Random(9), []
    options = ["-p", target, "--window", "300ms", "--rotate", "3s"]
    for _ in range(KILLS // 2):
        with host.spawn(host.program, "daemon", *PLACES, *options, stderr=subprocess.DEVNULL):
            time.sleep(chance.uniform(0, 0.2))
        with daemon_on(host, *options[:2], "--window", chance.choice([0.3, 10])) as daemon:
            time.sleep(chance.uniform(0.5, 3))
            killed_at = time.time_ns()
            daemon.process.kill()
        run = dump_of(host, daemon.files()[-1])[0]
        losses.append((killed_at - run["time_ns"] - run["duration_ns"]) / 1e9)
    assert daemon.summary()["run"]["damaged_batches"] == 0
    shown = f"{max(losses):.2f} s; it started each time"
    return Figure(f"The most that one of {KILLS} kills lost", shown, target="1 s")


def full_disks(host, target):
    options = ["-p", target, "--window", "200ms", "-F", 1999, *LISTEN]
    with daemon_on(host, *options, before=on_a_small_disk("1m")) as daemon:
        ballast = Path(f"/proc/{daemon.process.pid}/cwd/store/ballast")
        for _ in range(FILLINGS):
            host.shell(f"cat /dev/zero >{ballast}")
            wait_until(lambda: daemon.get("/healthz")[0] == 503)
            ballast.unlink()
            wait_until(lambda: daemon.get("/healthz")[0] == 200)
        daemon.ctl("pause")
        run, status = json.loads(daemon.get("/summary")[1])["run"], daemon.status()
    missing = status["samples"] - run["samples"] - run["lost"]["not_written"]
    what = f"Samples neither written nor counted, after {FILLINGS} full disks"
    return Figure(what, f"{missing} of {status['samples']:,}", target="0")


def measure(host, build):
    rows = many_windows(host, build)
    with host.spawn(build("labelled.c"), 3600) as target:
        return [*rows, kills(host, target.pid), full_disks(host, target.pid)]
