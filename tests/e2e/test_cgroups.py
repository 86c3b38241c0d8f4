"""--cgroup: who is in, who is out, and what a run over unknown programs may cost."""

import os
import shutil
import signal
import sqlite3
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

from harness.cgroups import own_cgroup
from harness.hostile import hostile_copies
from harness.machines import await_cpu, words
from harness.waiting import wait_until

core = pytest.mark.core


def cpu_by_name(profile):
    times = Counter()
    for row in profile.summary["processes"]:
        times[row["comm"]] += row["cpu_ns"]
    return times


def assert_complete_but_on_entering(host, profile, entries=1):
    """From when a process enters until its mappings are read, its code is unknown. That is one
    unbroken row of samples each time, and all the others are whole."""
    assert host.profbpf("report", "run.pbpf", "-o", "run.sqlite").returncode == 0
    database = sqlite3.connect(host.directory / "run.sqlite")
    ends = database.execute(
        "SELECT stack_end FROM samples WHERE stack_end != 'no_user_stack' ORDER BY time_ns"
    )
    rows = [len(list(row)) for (end,), row in groupby(ends) if end == "unknown_code"]
    profile.assert_complete(explained=sum(sorted(rows)[-entries:]))


@pytest.mark.parametrize("controller", [pytest.param(None, marks=core), "pids"])
@pytest.mark.portable
def test_those_that_are_there_or_come_later(machine, build, controller):
    with own_cgroup(machine, controller) as parent:
        cgroup, other = parent.below("chosen"), parent.below("other")
        early = cgroup.below("a").run(build("split.c"), 600)
        late = cgroup.below("b/c").run(build("shapes.c"), "deep", 0.4, 10)
        outsider = other.run(build("waits.c"), "crowd", 600, 1)
        start = f"mkfifo ready; {outsider} >/dev/null 2>&1 & {early} >ready 2>&1 & read line <ready"
        profile = machine.record_during(
            late, "--cgroup", cgroup.directory, *machine.often, before=start
        )
    assert cpu_by_name(profile).keys() <= {"split", "shapes", "sh", None}
    assert profile.function("leaf")["total_ns"] == profile.about(0.4)
    profile.assert_called_by("main", "sixty")
    profile.assert_called_by("main", "deep", *["recurse"] * 10, "leaf")


def test_a_process_that_moves_in_and_out(host, build):
    with own_cgroup(host) as parent, host.workload(build("split.c"), 600) as mover:
        chosen, other = parent.below("chosen"), parent.below("other")
        with host.profiling("--cgroup", chosen.directory, *host.often) as profbpf:
            for cgroup in (chosen, other, chosen, other):
                Path(cgroup.directory, "cgroup.procs").write_text(str(mover.pid))
                host.shell(await_cpu(mover.pid, 0.25))
            profbpf.send_signal(signal.SIGINT)
            profile = host.finish(profbpf)
        assert profile.run["cpu_ns"] == profile.about(ns=chosen.cpu_ns())
        assert profile.function("burn")["total_ns"] == profile.about(ns=chosen.cpu_ns())
    assert_complete_but_on_entering(host, profile, entries=2)


def test_a_service_whose_cgroup_is_made_anew(host, build):
    with own_cgroup(host) as parent:
        service = parent.below("shop.service")
        once = service.run(build("split.c"), 0.3)
        again = f"rmdir {service.directory}; mkdir {service.directory}"
        options = ["--cgroup", service.directory, "--group-by", "@unit", *host.often]
        profile = host.record_during(f"{once}; {again}; {once}", *options)
    first = profile.summary["labels"][0]
    assert first["key"] == "@unit=shop.service" and first["cpu_ns"] == profile.run["cpu_ns"]
    assert profile.function("burn")["total_ns"] == profile.about(0.6)


def test_brief_processes_add_up_to_the_kernel_s_count(host, build):
    with own_cgroup(host) as cgroup:
        brief = f"for i in $(seq 100); do {words(build('shapes.c'))} deep 0.015 10; done"
        profile = host.record_during(
            cgroup.run("sh", "-c", brief), "--cgroup", cgroup.directory, *host.often
        )
        assert profile.run["cpu_ns"] == profile.about(ns=cgroup.cpu_ns())
    assert_complete_but_on_entering(host, profile)


def test_ways_to_name_a_cgroup(host):
    with own_cgroup(host) as cgroup:
        name = Path(cgroup.directory).name
        for given in (f"{cgroup.directory}/", f"/{name}", name, f"0::/{name}\n"):
            shown = host.profbpf("--cgroup", given, "-d", "10ms", "-o", "run.pbpf")
            assert shown.stderr.startswith(f"Profiling cgroup {cgroup.directory} at"), given
        shown = host.profbpf("--cgroup", name[:-1])
        assert shown.returncode == 1 and f"a like name: {cgroup.directory}\n" in shown.stderr
    assert "there is no cgroup /tmp" in host.profbpf("--cgroup", "/tmp").stderr


def test_past_the_memory_cap_it_is_slower_and_not_wrong(host, build):
    """Twelve binaries with tables of megabytes take turns."""
    large = build("large.c")
    copies = [shutil.copy(large, host.directory / f"large{i}") for i in range(12)]
    turns = "; ".join(f"{copy} 0.1" for copy in copies * 2)
    options = ["--max-memory", "48M", "--verbose"]
    with own_cgroup(host) as cgroup:
        profile = host.record_during(
            cgroup.run("sh", "-c", turns), "--cgroup", cgroup.directory, *options
        )
    assert profile.process.stderr.count(": unloaded") > 10
    assert not any("--max-memory was passed" in note for note in profile.run["notes"])
    assert profile.count("main", "outer", "inner") == profile.samples_in(2.4)
    assert_complete_but_on_entering(host, profile)


def test_files_are_let_go_once_nothing_maps_them(host, build):
    def holds(pid, path):
        return any(os.path.realpath(link) == path for link in Path(f"/proc/{pid}/fd").iterdir())

    copy = str(shutil.copy(build("split.c"), host.directory / "brief"))
    with own_cgroup(host) as cgroup, host.profiling("--cgroup", cgroup.directory) as profbpf:
        host.shell(cgroup.run(copy, 0.3))
        assert holds(profbpf.pid, copy)
        wait_until(lambda: not holds(profbpf.pid, copy))
        host.shell(cgroup.run(copy, 0.3))
        profbpf.send_signal(signal.SIGINT)
        profile = host.finish(profbpf)
    assert profile.function("burn")["total_ns"] == profile.about(0.6)


def test_a_user_s_hostile_binaries_harm_only_their_own_names(host, build):
    copies = hostile_copies(build("split.c"), host.directory)
    for copy in copies:
        os.chown(copy, 65534, 65534)
    programs = [*(f"{copy} 0.2" for copy in copies), f"{build('shapes.c')} deep 0.5 10"]
    with own_cgroup(host) as cgroup:
        profile = host.record_during(
            cgroup.run("sh", "-c", "; ".join(programs)), "--cgroup", cgroup.directory, *host.often
        )
        used = cgroup.cpu_ns()
    times, notes = cpu_by_name(profile), "\n".join(profile.run["notes"])
    for copy in copies:
        assert times[Path(copy).name] >= profile.about(0.2).least
    assert profile.function("leaf")["total_ns"] == profile.about(0.5)
    assert profile.run["cpu_ns"] == profile.about(ns=used)
    assert "huge_symbols would have taken too much" in notes and "huge_dwarf has no lines" in notes
    assert (
        profile.run["incomplete_stacks"]["file_not_read"] > 50 and profile.run["lost_events"] == 0
    )
