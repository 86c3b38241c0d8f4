"""Processes, threads and files that come, change and go."""

import os
import shutil
import signal
import struct
from pathlib import Path

import pytest

from harness.bounds import binomial
from harness.leftovers import bpf_objects_of, exists
from harness.machines import HELD, words
from harness.waiting import wait_until

LIBRARY = ["-shared", "-fPIC"]


def names_of(profile):
    return [row["comm"] for row in profile.summary["processes"]]


@pytest.mark.core
@pytest.mark.portable
def test_children_are_followed(machine, build):
    profile = machine.record("-F", 999, "--", build("shapes.c"), "forks", 0.6, 20)
    profile.assert_called_by("main", "forks", "in_child", "leaf")
    assert profile.count("leaf") == profile.samples_in(0.6)
    assert names_of(profile) in (["shapes"] * 20, ["shapes"] * 21)


def test_children_of_an_attached_process_are_followed(host, build):
    with (
        host.spawn(build("shapes.c"), "forks", 0.5, 5, **HELD) as target,
        host.profiling("-p", target.pid) as profbpf,
    ):
        target.communicate("\n")
        profile = host.finish(profbpf)
    profile.assert_called_by("main", "forks", "in_child", "leaf")
    assert profile.count("leaf") == profile.samples_in(0.5)


def test_children_from_before(host, build):
    script = f"({build('split.c')} 60 & wait) & wait"
    with host.workload("sh", "-c", script) as parent:
        without = host.record("-p", parent.pid, "-d", 0.2)
        profile = host.record("-p", parent.pid, "--children", "-d", 0.5)
    assert not without.samples and "leaves out 1 child from before" in without.process.stderr
    assert "give --children" in without.process.stderr
    assert names_of(profile) == ["split"] and profile.count("main", "sixty", "burn")
    assert "leaves out" not in profile.process.stderr


@pytest.mark.core
def test_brief_processes_have_complete_stacks(machine, build):
    run = words(machine.install(build("shapes.c")), "deep", 0.02 * machine.slowness, 10)
    script = f"i=0; while [ $i -lt {50 // machine.slowness} ]; do {run}; i=$((i + 1)); done"
    profile = machine.record("-F", 999, "--", "sh", "-c", script)
    profile.assert_called_by("main", "deep", *["recurse"] * 10, "leaf")
    assert profile.count("leaf") == profile.samples_in(1)
    # A guest's shell has no unwind data, and its arm64 faults on a page's first use after a fork.
    broken = [stack for stack in profile.stacks.elements() if stack[0] == "[incomplete]"]
    profile.assert_complete(explained=sum("busybox+" in str(stack) for stack in broken))


def test_exec_from_a_second_thread(host, build):
    """Neither program is position-independent, so both have their code at the same addresses."""
    first, second = build("shapes.c", "-no-pie"), build("split.c", "-no-pie")
    profile = host.record(
        *host.often, "--", first, "exec_from_thread", 0.3, before=f"NEXT_PROGRAM={second}"
    )
    assert profile.count("replace_program", "leaf") == profile.samples_in(0.3)
    assert profile.count("burn") == profile.samples_in(0.3)
    profile.assert_complete()
    assert names_of(profile) == ["split"]


def test_exec_of_a_set_user_id_program(host, build, tmp_path):
    """The kernel detaches perf events there, so the process has to be picked up again."""
    program = Path(shutil.copy(build("shapes.c"), tmp_path))
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    profile = host.record(*host.often, "--", program, "forks", 0.6, 4)
    assert profile.count("main", "forks", "in_child", "leaf") == profile.samples_in(0.6)


def test_exec_of_a_program_with_file_capabilities(host, build):
    """As for set-user-ID. It is run from its own directory, which another user may not reach."""
    program = Path(shutil.copy(build("shapes.c"), host.directory))
    host.directory.chmod(0o777)
    may_bind_ports = struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0)
    os.setxattr(program, "security.capability", may_bind_ports)
    as_nobody = "setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups"
    command = "sh", "-c", "exec ./shapes forks 0.6 4"
    profile = host.record(*host.often, "--", *as_nobody, *command)
    assert profile.count("main", "forks", "in_child", "leaf") == profile.samples_in(0.6)


def test_a_process_whose_first_thread_has_exited(host, build):
    profile = host.attach(build("shapes.c"), ["first_thread_exits", 60], cpu=0.2)
    assert profile.count("worker", "leaf") == profile.run["complete_stacks"] == profile.samples > 50


def test_many_threads(host, build):
    profile = host.attach(build("shapes.c"), ["many_threads", 5, 500], cpu=0.5)
    profile.assert_called_by("worker", "leaf")
    profile.assert_complete()


def test_several_processes_and_a_thread_s_id(host, build):
    with (
        host.workload(build("split.c"), 60) as one,
        host.workload(build("shapes.c"), "first_thread_exits", 60) as other,
    ):
        thread = max(os.listdir(f"/proc/{other.pid}/task"), key=lambda tid: tid != str(other.pid))
        profile = host.record("-p", f"{one.pid},{thread}", "-p", one.pid, "-d", 0.5)
    rows = profile.summary["processes"]
    assert {(row["pid"], row["comm"]) for row in rows} == {
        (one.pid, "split"),
        (other.pid, "shapes"),
    }


@pytest.mark.core
@pytest.mark.portable
def test_the_run_ends_with_its_target(machine, build):
    profile = machine.attach_held(build("shapes.c"), ["leaf", 0.3], *machine.often, "-d", 600)
    assert profile.count("leaf") == profile.samples_in(0.3) and not profile.run["truncated"]


@pytest.mark.parametrize("seconds", [pytest.param(0.002, marks=pytest.mark.core), 0.15])
@pytest.mark.portable
def test_libraries_that_take_turns_at_one_address(machine, build, seconds):
    first = build("plugin.c", *LIBRARY, "-DWORK=work_a", "-DFRAME_SIZE=200")
    second = build("plugin.c", *LIBRARY, "-DWORK=work_b", "-DFRAME_SIZE=216")
    seconds *= machine.slowness**2
    rounds = round(0.3 / seconds)
    arguments = [build("plugin_host.c"), rounds, seconds, first, second]
    profile = machine.record(*machine.often, "--", *arguments)
    assert "same address" in profile.process.stdout
    for work, caller in {"work_a": "use_first", "work_b": "use_second"}.items():
        right = profile.count("main", caller, "use", "run_plugin", work)
        assert right + profile.count("[incomplete]", work) == profile.count(work), profile
        assert profile.count(work) == profile.samples_in(0.3)
        # They are as brief as brief processes, of whose stacks 95% are said to be complete.
        assert profile.count(work) - right <= binomial(profile.count(work), 0.05).most, profile


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_program_that_is_gone_from_its_path(host, build, tmp_path, change):
    program = Path(shutil.copy(build("split.c"), tmp_path / "service"))
    with host.workload(program, 60) as target:
        program.unlink()
        if change == "replaced":
            shutil.copy(build("shapes.c"), program)
        profile = host.record_for(0.2, target.pid)
    profile.assert_called_by("main", "sixty")
    assert profile.function("burn")["module"] == "service"


@pytest.mark.parametrize("replace", ["cp {} prog", "rm -f prog; cp {} prog"])
def test_different_programs_at_one_path(host, build, replace):
    """The first form keeps the inode, and the second is likely to get the same number again."""
    one, other = replace.format(build("split.c")), replace.format(build("shapes.c"))
    script = f"{one}; ./prog 0.3; {other}; ./prog leaf 0.3; rm prog"
    profile = host.record(*host.often, "--", "sh", "-c", script)
    assert profile.count("burn") == profile.samples_in(0.3)
    assert profile.count("main", "leaf") == profile.samples_in(0.3)


def test_profbpf_runs_ahead_of_a_command_that_keeps_its_own_priority(host):
    script = "nice; cut -d' ' -f19 /proc/$PPID/stat"
    assert host.record("--", "sh", "-c", script).process.stdout.split() == [str(os.nice(0)), "-19"]


def test_lost_mapping_records_are_made_up_for(host, build):
    with (
        host.spawn(build("shapes.c"), "maps_in_a_storm", 1, 30000, **HELD) as target,
        host.profiling("-p", target.pid) as profbpf,
    ):
        os.sched_setaffinity(target.pid, {min(os.sched_getaffinity(0))})
        profbpf.send_signal(signal.SIGSTOP)
        print(file=target.stdin, flush=True)
        assert target.stdout.readline() == "ready\n"
        profbpf.send_signal(signal.SIGCONT)
        profile = host.finish(profbpf)
    assert profile.run["lost"]["task_events"] > 10000
    assert profile.count("main", "maps_in_a_storm", "leaf") == profile.samples_in(1)


@pytest.mark.core
@pytest.mark.portable
def test_inside_a_pid_namespace(machine, build):
    namespace = "unshare --pid --fork --mount-proc"
    profile = machine.record("--", build("shapes.c"), "forks", 0.5, 2, before=namespace)
    assert profile.count("in_child", "leaf") == profile.samples_in(0.5)
    assert all(row["pid"] < 10 for row in profile.summary["processes"])


def test_a_32_bit_program_says_so(host, build):
    program = build("spin32.c", "-m32", "-static", "-nostdlib", "-no-pie", "-fno-pic")
    profile = host.record("--", program)
    assert profile.count("[incomplete]", "_start") == profile.run["incomplete_stacks"]["32_bit"] > 5


def test_being_killed_harms_nothing(host, build):
    with (
        host.spawn(build("shapes.c"), "leaf", 1, **HELD) as target,
        host.profiling("-p", target.pid) as profbpf,
    ):
        objects = bpf_objects_of(profbpf.pid)
        assert len(objects) > 10 and all(map(exists, objects))
        assert "TracerPid:\t0\n" in Path(f"/proc/{target.pid}/status").read_text()
        print(file=target.stdin, flush=True)
        profbpf.kill()
        assert target.wait() == 0
    wait_until(lambda: not any(map(exists, objects)))
