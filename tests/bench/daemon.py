"""What the daemon costs under the load of hosts.py, and how fast its recordings are read."""

import time
from pathlib import Path

from footprint import memory_of
from hosts import PROCESSES, SETTLING_SECONDS, cpu_seconds, crowd
from waits import switch_cost

from harness.daemons import PLACES, children_of, daemon_on
from harness.figures import Amount, Figure

SECONDS = 300 - SETTLING_SECONDS  # with it, one whole segment
HZ = 19
HOUR_IN_SECONDS = 60


def private_memory(pid):
    """What a process adds to the recorder, whose code it shares."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Private_"))


def steady_state(host, cgroup):
    with daemon_on(host, "--cgroup", cgroup.directory, "--listen", "127.0.0.1:0") as daemon:
        time.sleep(SETTLING_SECONDS)
        recorder = daemon.child("record")
        pids = [daemon.process.pid, *children_of(daemon.process.pid).values()]
        cpu = sum(map(cpu_seconds, pids))
        time.sleep(SECONDS - 1)
        cpu = (sum(map(cpu_seconds, pids)) - cpu) / (SECONDS - 1)
        memory = memory_of(recorder) + sum(private_memory(p) for p in pids if p != recorder)
        daemon.stop()
    size = daemon.files()[0].stat().st_size / daemon.summary()["run"]["duration_ns"] * 86400e9
    return [
        Figure(f"On the {PROCESSES} processes: CPU", f"{cpu:.2%} of a core", target="0.3%"),
        Figure("The same: memory, with `--listen`", Amount(memory / 1e6, "MB"), target="64 MB"),
        Figure("The same: disk", Amount(size / 1e6, "MB a day"), target="100 MB"),
    ]


def record_an_hour(host, cgroup):
    """As many samples, windows and files, with the clock sped up."""
    speed = 3600 // HOUR_IN_SECONDS
    pace = ["-F", HZ * speed, "--window", 10 / speed, "--rotate", 600 / speed]
    target = ["--cgroup", cgroup.directory, "-d", HOUR_IN_SECONDS]
    assert not host.profbpf("daemon", "--dir", "hour", *PLACES[2:], *target, *pace).returncode


def report_an_hour(host):
    def seconds(*options):
        began = time.monotonic()
        assert not host.profbpf("report", "hour", *options).returncode
        return time.monotonic() - began

    shown = f"{seconds():.2f} s; as a page {seconds('-o', 'hour.html'):.2f} s"
    return Figure("Reporting on an hour of that", shown, target="2 s")


def measure(host, build):
    with crowd(host, build) as cgroup:
        rows = steady_state(host, cgroup)
        record_an_hour(host, cgroup)
    switching = switch_cost(host, build, 3, "daemon", *PLACES, "--off-cpu")
    return [*rows, report_an_hour(host), switching]
