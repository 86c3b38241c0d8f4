"""Many processes in a cgroup, which is the path that -a takes, and containers."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from footprint import memory_of

from harness import WORKLOADS
from harness.cgroups import Cgroup, mount_of, own_cgroup
from harness.containers import sandbox_on
from harness.figures import Amount, Figure
from harness.machines import words
from harness.peers import DWARF, perf_record

PROCESSES = 200
HZ = 19
CAP = "40M"
SETTLING_SECONDS = 60
SECONDS = 30
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def programs(build):
    """Twenty binaries. The first seventeen are always busy, and the others wake now and then."""
    sums = [f"{name} /dev/zero" for name in ("md5sum", "sha1sum", "sha256sum", "b2sum", "cksum")]
    packers = [f"{name} </dev/urandom" for name in ("gzip", "xz -0", "base64", "od", "wc")]
    return [
        *sums,
        *packers,
        "bash -c 'while :; do ((i++)); done'",
        "perl -e '$h{$i++ % 1000}++ while 1'",
        words("/usr/bin/python3", WORKLOADS / "interpreted.py", 600),
        *(words(build(name), 600) for name in ("goservice", "ledger.rs", "classes.cpp", "split.c")),
        words(build("waits.c"), "naps", 600),
        "tail -s 0.05 ---disable-inotify -f /etc/passwd",
        "redis-server --port 0 --unixsocket $(mktemp -up .) --save '' --hz 50",
    ]


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def share_of_a_core(pid):
    before = cpu_seconds(pid)
    time.sleep(SECONDS)
    return (cpu_seconds(pid) - before) / SECONDS


def stop(host, profbpf):
    profbpf.send_signal(signal.SIGINT)
    return host.finish(profbpf)


@contextlib.contextmanager
def crowd(host, build):
    """A cgroup in which all the processes have got going."""
    commands = programs(build)
    script = "".join(f"{commands[i % len(commands)]} &\n" for i in range(PROCESSES)) + "wait"
    with (
        own_cgroup(host) as cgroup,
        host.spawn("sh", "-c", cgroup.run("sh", "-c", script), **QUIET),
    ):
        time.sleep(10)
        yield cgroup


def many_processes(host, build):
    with crowd(host, build) as cgroup:
        pids = Path(cgroup.directory, "cgroup.procs").read_text().split()
        with host.profiling("--cgroup", cgroup.directory, "-F", HZ) as profbpf:
            time.sleep(SETTLING_SECONDS)
            ours, memory = share_of_a_core(profbpf.pid), memory_of(profbpf.pid)
            profile = stop(host, profbpf)
        with host.profiling("--cgroup", cgroup.directory, "-F", 99, "--max-memory", CAP) as profbpf:
            cpu, size = share_of_a_core(profbpf.pid), memory_of(profbpf.pid) / 1e6
            complete = stop(host, profbpf).complete
            capped = f"{cpu:.1%} of a core, {size:.1f} MB, {complete:.2%} complete"
        with host.spawn(*perf_record(HZ, *DWARF, "-B", "-p", ",".join(pids))) as perf:
            time.sleep(10)
            theirs = share_of_a_core(perf.pid)
    what = f"{PROCESSES} processes of {len(programs(build))} binaries at {HZ} Hz"
    cpu = Amount(100 * ours, "% of a core"), Amount(100 * theirs, "%", "dwarf")
    return [
        Figure(f"{what}: CPU", *cpu, target="0.3%"),
        Figure("The same: memory", Amount(memory / 1e6, "MB"), target="64 MB"),
        Figure("The same: complete stacks", f"{profile.complete:.1%}"),
        Figure(f"The same from the start, at 99 Hz, with `--max-memory {CAP}`", capped),
    ]


def brief_processes(host, build):
    def resident(pid):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    sizes = []
    with (
        own_cgroup(host) as cgroup,
        host.profiling("--cgroup", cgroup.directory, "-F", HZ) as profbpf,
    ):
        for _ in range(3):
            host.shell(cgroup.run(build("forks.c"), 10_000, "/bin/true"))
            time.sleep(3)
            sizes.append(f"{resident(profbpf.pid) / 1e6:.1f}")
    return Figure(
        "Resident after each 10,000 brief processes", f"{', '.join(sizes)} MB", target="flat"
    )


def container_times(host, build):
    scenes = {
        "steady": ("split.c", 600),
        "napping": ("waits.c", "naps", 600),
        "forking": ("forks.c", 10**9),
    }
    with sandbox_on(host) as sandbox:
        for name, (source, *arguments) in scenes.items():
            sandbox.start_program(name, build(source), *arguments)
        cgroups = {
            name: Cgroup(host, f"{mount_of(host)}/{sandbox.cgroup_name}/{name}") for name in scenes
        }
        with sandbox.profiling(*(f"--container={name}" for name in scenes)) as profbpf:
            before = {name: cgroup.cpu_ns() for name, cgroup in cgroups.items()}
            time.sleep(SECONDS)
            counted = {name: cgroup.cpu_ns() - before[name] for name, cgroup in cgroups.items()}
            rows = stop(sandbox, profbpf).summary["containers"]
    errors = [f"{row['name']} {row['cpu_ns'] / counted[row['name']] - 1:+.1%}" for row in rows]
    return Figure("A container's CPU time, against its cgroup's", ", ".join(errors), target="3%")


def measure(host, build):
    return [
        *many_processes(host, build),
        brief_processes(host, build),
        container_times(host, build),
    ]
