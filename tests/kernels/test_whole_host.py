"""-a, which records every process, and so runs only on a kernel of our own."""

import json

import pytest

from harness.cgroups import own_cgroup
from harness.daemons import PLACES
from harness.guests import DISK
from harness.heaps import Heap, check_growth
from harness.hostile import hostile_copies
from harness.machines import words

pytestmark = pytest.mark.core

SECOND_CPU = "/sys/devices/system/cpu/cpu1/online"


def command(machine, program, *arguments):
    return words(machine.install(program), *arguments)


def processes_named(profile, name):
    return [row for row in profile.summary["processes"] if row["comm"] == name]


@pytest.mark.two_cpus
def test_busy_and_idle_time_add_up(machine, build):
    with own_cgroup(machine) as parent:
        container = parent.below(f"docker-{'ab' * 32}.scope")
        start = (
            f"mkfifo ready; {container.run(build('split.c'), 600)} >ready 2>&1 & read line <ready;"
        )
        profile = machine.record("-a", "-d", 4, "--group-by", "@unit", before=start)
    duration = profile.run["duration_ns"]
    assert profile.run["frequency_hz"] == 99
    assert profile.run["cpu_ns"] == profile.about(ns=2 * duration - profile.run["idle_ns"])
    assert not any(
        "do_idle_[k]" in stack and "softirq" not in str(stack) for stack in profile.stacks
    )
    assert profile.summary["containers"][0]["id"] == "ab" * 32
    assert profile.summary["containers"][0]["cpu_ns"] == profile.about(ns=duration)
    profile.assert_called_by("main", "sixty")
    profile.assert_complete(but=0.01)


def test_kernel_threads(machine):
    work = "for i in 1 2 3 4 5 6; do dd if=/dev/nvme0n1 of=/dev/nvme0n1 bs=1M conv=fsync; done 2>&1"
    profile = machine.record_during(work, "-a", "--type", "wall")
    assert processes_named(profile, "kthreadd")[0]["blocked_ns"] > 0.5 * profile.run["duration_ns"]
    assert profile.count("kthread_[k]", "worker_thread_[k]")
    assert all(
        stack[0].startswith("ret_from_fork") for stack in profile.stacks if "kthread_[k]" in stack
    )
    assert "[disk]" in {row["waker"] for row in profile.summary["blocks"] if row["thread"] == "dd"}


def test_a_pid_that_is_used_again(machine, build):
    programs = (
        command(machine, build("split.c"), 0.4),
        command(machine, build("shapes.c"), "deep", 0.4, 10),
    )
    script = "; ".join(f"echo 4999 >/proc/sys/kernel/ns_last_pid; {each}" for each in programs * 2)
    profile = machine.record_during(f"{script}; true", "-a")
    assert sorted(row["comm"] for row in profile.summary["processes"] if row["pid"] == 5000) == [
        "shapes",
        "shapes",
        "split",
        "split",
    ]
    for name, own, other in (("split", "burn", "leaf"), ("shapes", "leaf", "burn")):
        shown = machine.profbpf(
            "report", "run.pbpf", "--label", f"@comm={name}", "--format", "json"
        )
        functions = [row["name"] for row in json.loads(shown.stdout)["functions"]]
        assert functions[0] == own and other not in functions


@pytest.mark.parametrize("scope", ["host", "cgroup"])
@pytest.mark.two_cpus
def test_cpus_that_go_on_and_off_line(machine, build, scope):
    """The second CPU is off line at the start, and the program starts on it each time."""
    with own_cgroup(machine) as cgroup:
        on_second = f"taskset 2 {command(machine, build('split.c'), 0.7)}"
        turn = f"echo 1 >{SECOND_CPU}; sleep 0.5; {on_second}; echo 0 >{SECOND_CPU}"
        target = ["-a"] if scope == "host" else ["--cgroup", cgroup.directory]
        before = f'echo 0 >{SECOND_CPU}; trap "echo 1 >{SECOND_CPU}" EXIT'
        profile = machine.record_during(
            cgroup.run("sh", "-c", f"{turn}; {turn}"), *target, *machine.often, before=before
        )
    assert profile.function("burn")["total_ns"] == profile.about(1.4)
    assert any("on or off line" in note for note in profile.run["notes"])
    if scope == "host":
        assert profile.run["cpu_ns"] + profile.run["idle_ns"] < 2 * profile.run["duration_ns"]


def test_growth(machine, build):
    touch = command(machine, build("blocks.c", "-D_GNU_SOURCE"), "touch")
    heap = Heap(machine.record_during(touch, "-a", "--alloc=growth").summary)
    check_growth(machine, heap)


@pytest.mark.two_cpus
def test_a_fork_storm(machine, build):
    storm = command(machine, build("forks.c"), 1000)
    steady = command(machine, build("split.c"), 1.5)
    profile = machine.record_during(f"{storm} & {steady}; wait", "-a", "-F", 499)
    assert profile.function("burn")["total_ns"] == profile.about(1.5)
    assert len(processes_named(profile, "forks")) > 100 and profile.count("main", "in_child")
    assert "ring_full" not in profile.run["lost"]


def test_hostile_binaries(machine, build, tmp_path):
    """Only the small ones fit in the guest."""
    copies = [machine.install(path) for path in hostile_copies(build("split.c"), tmp_path)[2:]]
    good = command(machine, build("shapes.c"), "deep", 1, 10)
    script = "; ".join([*(f"chown 65534 {copy}; {copy} 0.2" for copy in copies), good])
    profile = machine.record_during(script, "-a", "-F", 499)
    assert profile.function("leaf")["total_ns"] == profile.about(1)
    assert all(processes_named(profile, copy.name) for copy in copies)
    assert profile.run["lost_events"] == 0


def test_from_a_nested_pid_namespace(machine, build):
    recording = machine.recording_command("-a", "-d", 1)
    inside = f"{command(machine, build('split.c'), 600)} >/dev/null & {recording}"
    outside = command(machine, build("shapes.c"), "deep", 600, 10)
    script = f"""{outside} >/dev/null & trap "kill $!" EXIT
        {words("unshare", "-p", "-f", "--mount-proc", "sh", "-c", inside)}"""
    profile = machine.results(machine.shell(script))
    assert processes_named(profile, "split")[0]["pid"] == 2 and not processes_named(
        profile, "shapes"
    )
    assert any("PID namespace" in note for note in profile.run["notes"])


def test_the_daemon_probes_only_the_chosen_processes(machine, build):
    split = machine.install(build("split.c"))
    options = ["-a", "--calls", "sixty", "--probe-process", "chosen", "--max-overhead", 100]
    ran = machine.shell(f"""
        {machine.command_line("daemon", *PLACES, "--window", 1, *options)} 2>log &
        until grep -qs ^Profiling log || ! kill -0 $!; do sleep 0.1; done
        cp {split} chosen; cp {split} other; ./other 2 & ./chosen 2; wait $!
        {machine.command_line("ctl", "--socket", "socket", "stop")}; cat log >&2""")
    assert ran.returncode == 0, ran.stderr
    whole = json.loads(machine.profbpf("report", "store", "--format", "json").stdout)
    pids = {row["comm"]: row["pid"] for row in whole["processes"]}
    assert "other" in pids and {call["pid"] for call in whole["slowest_calls"]} == {pids["chosen"]}


@pytest.mark.two_cpus
def test_measured_weights_keep_the_interrupts_of_idle_cpus(machine):
    """A timer's interrupt is seen only in its softirq, of which the disk's reads make many."""
    work = f"for i in 1 2 3 4; do dd if={DISK} of=/dev/null bs=16k iflag=direct; done 2>&1"
    profile = machine.record_during(work, "-a", "-F", 999, "--measure-weights")
    assert processes_named(profile, "[interrupts]")[0]["cpu_ns"] > 0
