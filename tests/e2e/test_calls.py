"""--calls, against programs whose calls are known."""

import json
import re
import signal
import time

import pytest

from harness.architectures import IS_ARM64
from harness.bounds import Between
from harness.calls import MS, UNLIMITED, Traced, calls_of, read_lines, trace
from harness.machines import HELD, words
from harness.reports import summary_of

core = pytest.mark.core
SWITCHING = "-DSWITCHES_STACKS"
BUILDS = {
    "gcc": ("gcc",),
    "unoptimized": ("gcc", "-O0"),
    "frames and endbr64": ("gcc", "-fno-omit-frame-pointer", "-fcf-protection", "-no-pie"),
    "clang": ("clang",),
    "static musl": ("musl-gcc", "-static"),
}


@pytest.fixture
def calls(build):
    return build("calls.c")


@pytest.fixture(params=BUILDS)
def any_build(request, build):
    compiler, *flags = BUILDS[request.param]
    return build("calls.c", *flags, compiler=compiler)


def trace_unharmed(machine, options, *command):
    alone = machine.shell(words(machine.install(command[0]), *command[1:]))
    traced = trace(machine, *options, "--", *command)
    assert traced.process.stdout == alone.stdout and alone.returncode == 0
    return traced


@core
def test_counts_are_exact(machine, calls):
    options = calls_of("tiny", "calls:bran?hy")
    traced = trace_unharmed(machine, options, calls, "counting", 3000)
    traced.assert_counts({"branchy": 3000, "tiny": 2000})
    assert traced["tiny"]["module"] == "calls" and traced["tiny"]["file"].endswith("calls.c")
    assert sum(bucket["count"] for bucket in traced["tiny"]["histogram"]) == 2000
    assert traced.run["probes"]["hits"] >= 10000


def test_times_and_the_slowest_call(host, calls):
    traced = trace(host, *calls_of("outer", "inner"), "--", calls, "timing", 10)
    outer, inner = traced["outer"], traced["inner"]
    traced.assert_counts({"outer": 10, "inner": 20})
    # The program has timed each call from within and from without.
    own = host.measured()
    assert inner["total_ns"] == Between(own.total("in inner"), own.total("inner"))
    assert outer["total_ns"] == Between(
        own.total("in outer") + own.total("inner"), own.total("outer")
    )
    assert outer["self_ns"] == outer["total_ns"] - inner["total_ns"]
    assert outer["p99_ns"] == outer["max_ns"] == Between(95 * MS, max(own["outer"]))
    within, without = sorted(own["in inner"]), sorted(own["inner"])
    assert inner["p50_ns"] == Between(0.97 * within[9], 1.03 * without[10])
    assert traced.slowest("outer")[0]["duration_ns"] == outer["max_ns"]
    # A wait for a CPU can make another call slower still.
    (rare,) = (row for row in traced.slowest("outer") if row["labels"])
    assert rare["labels"] == {"route": "/rare"}
    assert rare["duration_ns"] == Between(95 * MS, own["outer"][5])
    assert rare["stack"][0] == "_start" and rare["stack"][-2:] == ["rare_path", "outer"]
    assert len(traced.slowest("outer")) == 5 and all(
        row["stack"] for row in traced.slowest("inner")
    )
    assert summary_of(host, "run.pbpf") == traced.summary

    rare = Traced(summary_of(host, "run.pbpf", "--label", "route=/rare", "--function", "inner"))
    rare.assert_counts({"inner": 2})
    table = host.profbpf("report", "run.pbpf").stdout
    assert "Traced 30 calls" in table and "Durations of outer" in table
    assert "Warning" not in table and "of its time" in table
    slowest = traced.slowest("outer")[0]
    assert " > ".join(slowest["stack"][-2:]) in table
    assert not slowest["labels"] or "route=/rare" in table


def test_every_build(host, any_build):
    counted = trace_unharmed(host, calls_of("tiny", "branchy"), any_build, "counting", 300)
    counted.assert_counts({"branchy": 300, "tiny": 200})

    jumps = trace_unharmed(host, calls_of("jump_*", "jumped_over"), any_build, "jumps", 4)
    jumps.assert_counts(
        {"jump_target": 4, "jumped_over": 4, "jump_out": 4}, {"jumped_over": 2, "jump_out": 2}
    )
    target = jumps["jump_target"]
    assert target["total_ns"] == Between(128 * MS, host.measured().total("jump_target"))
    assert target["self_ns"] == target["total_ns"] - jumps["jumped_over"]["total_ns"] >= 120 * MS

    options = calls_of("is_even", "is_odd", "tail_to_*", "inner")
    tails = trace_unharmed(host, options, any_build, "tails", 200)
    tails.assert_counts(
        {"is_even": 404, "is_odd": 400, "tail_to_libc": 4, "tail_to_own": 4, "inner": 12}
    )
    own = host.measured()
    for name in ("tail_to_libc", "tail_to_own"):
        assert tails[name]["total_ns"] == Between(40 * MS, own.total(name))
    around = own.total("tail_to_own") + own.total("tail_by_pointer")
    assert tails["inner"]["total_ns"] == Between(own.total("in inner"), around)
    assert tails["tail_to_own"]["self_ns"] <= tails["tail_to_own"]["total_ns"] - 40 * MS


def test_a_tail_call_through_a_pointer_is_timed_or_said_not_to_be(host, calls):
    row = trace(host, "--calls", "tail_by_pointer", "--", calls, "tails", 1)["tail_by_pointer"]
    assert row["calls"] == 8 and row["untimed"] <= 1
    least = (8 - row["untimed"]) * 10 * MS
    assert row["total_ns"] == Between(least, host.measured().total("tail_by_pointer"))


@core
def test_deep_recursion(machine, calls):
    depth = 20000 if machine.slowness == 1 else 300
    traced = trace_unharmed(machine, ["--calls", "descend"], calls, "recursion", depth)
    traced.assert_counts({"descend": depth})
    row = traced["descend"]
    assert row["total_ns"] == row["self_ns"] == row["max_ns"]
    assert row["total_ns"] == Between(50 * MS, machine.measured().total("descend"))


@core
def test_exceptions(machine, build):
    traced = trace_unharmed(machine, ["--calls", "shop::*"], build("throws.cpp"), 4)
    names = ["shop::handle", "shop::parse", "shop::validate"]
    traced.assert_counts(dict.fromkeys(names, 4), dict.fromkeys(names[1:], 2))
    assert traced["shop::handle"]["self_ns"] >= 120 * MS


def test_panics(host, build):
    options = ["--calls", "panics::*", "--exclude", "*main*"]
    traced = trace_unharmed(host, options, build("panics.rs"), 4)
    names = ["panics::handle", "panics::parse", "panics::validate"]
    traced.assert_counts(dict.fromkeys(names, 4), dict.fromkeys(names[1:], 2))
    assert traced["panics::handle"]["self_ns"] >= 120 * MS


def test_fibers_and_another_signal_stack(host, build):
    program = build("calls.c", SWITCHING)
    fibers = trace_unharmed(host, calls_of("fiber_*", "tiny"), program, "switching", 5)
    steps = dict.fromkeys(["fiber_step", "fiber_yield", "tiny"], 15)
    fibers.assert_counts(steps | {"fiber_main": 3, "fiber_round": 6})
    assert fibers["fiber_yield"]["total_ns"] >= 150 * MS
    inside = fibers["fiber_yield"]["total_ns"] + fibers["tiny"]["total_ns"]
    assert fibers["fiber_step"]["self_ns"] == fibers["fiber_step"]["total_ns"] - inside
    assert fibers["fiber_round"]["self_ns"] == fibers["fiber_round"]["total_ns"]

    options = calls_of("interrupted", "inner", "tiny")
    signals = trace_unharmed(host, options, program, "signals", 5)
    signals.assert_counts({"interrupted": 5, "inner": 5, "tiny": 5})


@core
def test_a_handler_that_throws_or_runs_on_an_unseen_stack(machine, build):
    program = build("handlers.cpp", "-fnon-call-exceptions")
    thrown = trace_unharmed(machine, ["--calls", "load"], program, "throwing")
    thrown.assert_counts({"load": 20}, {"load": 20})
    trace_unharmed(machine, ["--calls", "load"], program, "other").assert_counts({"load": 40})


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=["go", "stripped"])
def test_goroutines_whose_stacks_move(host, build, flags):
    names = ["descend", "leaf", "validate", "handle", "quit", "serve"]
    options = calls_of(*[f"main.{name}" for name in names])
    traced = trace_unharmed(host, options, build("gocalls", *flags), 20)
    traced.assert_counts(
        {f"main.{name}": 20 for name in names} | {"main.descend": 4000},
        {"main.validate": 10, "main.quit": 20},
    )
    assert traced["main.descend"]["total_ns"] >= 400 * MS
    assert traced["main.serve"]["self_ns"] >= 600 * MS
    stacks = [row["stack"] for row in traced.slowest("main.serve")]
    assert any(stack[-2:] == ["main.main.func1", "main.serve"] for stack in stacks)


@core
def test_all_threads_are_seen(machine, calls):
    traced = trace_unharmed(machine, calls_of("tiny", "never_returns"), calls, "threads", 200)
    # A thread exits by a longjmp within the C library, which is seen only on arm64.
    ending = {"unwound" if IS_ARM64 else "unfinished": {"never_returns": 4}}
    traced.assert_counts({"tiny": 800, "never_returns": 4}, **ending)
    assert traced["never_returns"]["max_ns"] >= 20 * MS
    assert IS_ARM64 or traced["never_returns"]["p50_ns"] is None


@core
@pytest.mark.portable
def test_children_and_libraries_that_come_later(machine, calls):
    grace = 400 * machine.slowness**2
    traced = trace_unharmed(machine, calls_of("tiny", "libm:cbrt"), calls, "late", grace)
    assert traced.column("calls") == {"tiny": 100, "cbrt": 70}
    # Nothing waits at a dlopen, so the library might have been called too soon.
    assert traced.run["lost"] == {"unprobed": 1} and "calls" in traced.run["lower_bounds"]


def test_a_program_that_a_script_runs(host, calls):
    traced = trace(host, "--calls", "outer", "--", "sh", "-c", f"{calls} gated; true")
    traced.assert_counts({"outer": 8})


def test_a_running_process_and_not_its_twin(host, calls):
    with (
        host.workload(calls, "stalling", 100) as target,
        host.workload("env", "-u", "MEASURED", calls, "stalling", 1) as twin,
    ):
        traced = trace(host, "--calls", "stalls", "-p", target.pid, "-d", "0.55")
        assert target.poll() is None and twin.poll() is None
    row = traced["stalls"]
    duration, longest = traced.run["duration_ns"], max(host.measured()["stalls"])
    assert row["calls"] == Between(duration // longest, duration // (100 * MS) + 1)
    assert row["unfinished"] == 1 and row["max_ns"] == Between(100 * MS, longest)


def test_a_container(sandbox, calls):
    sandbox.start_program("shop", calls, "steady", 200)
    seen = statements(sandbox, "--calls", "app:numbered", "--container", "shop", "-d", 0.5)
    first = int(re.search(r"\d+", seen[0])[0])
    assert seen == [f"numbered(number={first + i})" for i in range(len(seen))] and len(seen) > 50


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_the_target_outlives_a_profbpf_that_is_killed_or_stopped(host, build, ending):
    program = build("call_cost.c")
    with host.spawn(program, "begins_with_push", 420000, **HELD) as target:
        target.stdout.readline()
        with host.profiling("--calls", "begins_*", *UNLIMITED, "-p", target.pid) as profiler:
            target.stdin.close()
            profiler.send_signal(ending)
            assert float(target.stdout.readline()) > 0 and target.wait() == 0
            if ending == signal.SIGKILL:
                return
            profiler.send_signal(signal.SIGCONT)
            traced = Traced(host.finish(profiler).summary)
    row = traced["begins_with_push"]
    assert traced.run["lost_events"] > 0 and row["p99_ns"] < MS
    assert 2 * row["calls"] + traced.run["lost_events"] >= 2 * 420000 - 1


def test_a_profbpf_that_gets_no_cpu_loses_no_call_while_its_ring_has_room(host, build):
    calls = 63000  # their records fill half of it
    with host.spawn(build("call_cost.c"), "begins_with_push", calls, **HELD) as target:
        target.stdout.readline()
        with host.profiling("--calls", "begins_*", *UNLIMITED, "-p", target.pid) as profiler:
            profiler.send_signal(signal.SIGSTOP)
            time.sleep(0.6)  # it counts as late after half a second
            target.communicate()
            profiler.send_signal(signal.SIGCONT)
            traced = Traced(host.finish(profiler).summary)
    traced.assert_counts({"begins_with_push": calls})


def test_samples_see_through_probes(host, build):
    options = [*calls_of("begins_with_push", "has_no_cheap_site"), "-F", 1999]
    for shape, count in (("begins_with_push", 210000), ("has_no_cheap_site", 42000)):
        profile = host.record(*options, "--", build("call_cost.c"), shape, count)
        assert profile.count("main", f"loop_{shape}") > 0.95 * profile.samples, profile
        profile.assert_called_by("main", f"loop_{shape}")
        profile.assert_complete()


@pytest.mark.parametrize("shape", ["begins_with_push", "begins_with_sub"])
def test_samples_while_the_kernel_emulates_a_push_or_a_call(host, build, shape):
    profile = host.record(*calls_of(shape), "-F", 9999, "--", build("call_cost.c"), shape, 420000)
    profile.assert_called_by("main", f"loop_{shape}", shape)
    profile.assert_complete()


REAL_PROGRAMS = {
    "python": ("/usr/bin/python3", "-Sc", "print(sorted(map(str, range(50))), 2**200)"),
    "sort": ("sort", "-u", "/usr/share/common-licenses/GPL-3"),
}


@pytest.mark.alone  # each process that maps the C library has the kernel look at all its probes
@pytest.mark.parametrize("name", REAL_PROGRAMS)
def test_every_function_of_a_real_program_and_its_libraries(host, name):
    command = REAL_PROGRAMS[name]
    traced = trace(host, "--calls", "*", "--", *command)
    assert traced.process.stdout == host.shell(words(*command)).stdout
    total = sum(traced.column("calls").values())
    assert traced["malloc"]["calls"] > 10 and sum(traced.column("untimed").values()) < total / 20
    assert sum(traced.column("self_ns").values()) <= traced.run["duration_ns"]


def test_two_thousand_functions(host, build):
    traced = trace(host, "--calls", "one_of_*", "--", build("many.c"), before="echo |")
    traced.assert_counts({f"one_of_{number}": 1 for number in range(1000, 3000)})


def test_too_many_are_refused_with_the_limit(host, build):
    refused = host.profbpf("--calls", "one_of_*", "--", build("many.c", "-DTOO_MANY"))
    assert refused.returncode == 1 and not refused.stdout
    assert "11,000 functions" in refused.stderr and "the limit is 10,000" in refused.stderr


def test_the_list_and_cheap_sites(host, build):
    options = ["--calls", "call_cost:*_*", "--exclude", "loop_*", "--exclude", "_*", "--list"]
    listed = host.profbpf(*options, "--format", "json", "--", build("call_cost.c"), "bare", 21)
    costs = {row["name"]: row["cost"] for row in json.loads(listed.stdout)["probes"]}
    assert [
        costs[f"begins_with_{first}"] for first in ("push", "endbr64", "mov", "test", "sub")
    ] == ["low"] * 5
    assert costs["has_no_cheap_site"] == "high" and "loop_bare" not in costs
    assert not list(host.directory.iterdir())
    assert "return probe" not in host.profbpf(*options, "--", build("call_cost.c")).stdout


def test_no_match_suggests_near_names(host, build, calls):
    with host.workload(build("split.c"), 60) as target:
        at_once = host.profbpf("--calls", "sixy", "-p", target.pid)
    assert at_once.returncode == 1 and "did you mean sixty" in at_once.stderr
    in_the_end = host.profbpf("--calls", "branchi", "--", calls, "counting")
    assert (
        in_the_end.returncode == 1 and "did you mean branchy" in in_the_end.stderr.splitlines()[-1]
    )
    some = trace(host, *calls_of("tiny", "branchi"), "--", calls, "counting", 2)
    assert (
        "Warning: --calls 'branchi' matches no" in some.process.stderr
        and some["tiny"]["calls"] == 1
    )


@pytest.mark.parametrize(
    "options, words_of_error",
    [
        ("--calls f --counters time,heat", "cpu, memory, io, pc, event or statement, not 'heat'"),
        ("--calls libc:", "FUNCTION or MODULE:FUNCTION"),
        ("--exclude f", "needs --calls"),
        ("--stream -", "needs --calls"),
        ("--zones --stream-format xml", "needs --stream"),
        ("--zones --max-overhead 0", "takes a percentage"),
        ("--zones --slower-than soon", "takes a duration"),
        ("--zones --no-cpu -o a.svg", "would be empty"),
        ("--view calls", "with --calls"),
    ],
)
def test_wrong_usage(host, options, words_of_error):
    refused = host.profbpf(*options.split(), "--", "true")
    assert refused.returncode == 2 and words_of_error in refused.stderr


def streamed(machine, *arguments):
    traced = trace(machine, "--stream", "events", "--stream-format", "jsonl", *arguments)
    assert traced.run["missed_by_stream"] == 0
    return read_lines(machine.read("events"))


@core
def test_counters(machine, calls):
    options = calls_of("burns", "touches", "copies", "spawns")
    options += ["--counters", "Time, ticks,cpu,memory,io,pc,event"]
    burns, touches, copies, spawns = events = streamed(machine, *options, "--", calls, "counters")
    assert [event["event"] for event in events] == [1, 2, 3, 4]
    assert touches["time"] >= burns["time"] + burns["ticks"] and burns["ticks"] >= 100 * MS
    assert 45 * MS <= burns["cpu_user"] + burns["cpu_system"] <= burns["ticks"] - 49 * MS
    assert burns["io_voluntary_switches"] >= 1 and burns["cpu_children_user"] == 0
    assert touches["memory_change"] == pytest.approx(32 << 20, rel=0.03)
    assert touches["memory_peak"] >= touches["memory_resident"] >= touches["memory_change"]
    assert touches["io_minor_faults"] == pytest.approx(8192, abs=10)
    assert touches["memory_swap"] == 0 and touches["memory_heap"] is None
    assert (copies["io_bytes_read"], copies["io_bytes_written"]) == (1000, 300)
    assert spawns["cpu_children_user"] + spawns["cpu_children_system"] >= 100 * MS
    assert copies["caller"] == "counters" and int(copies["pc_caller"], 16) > int(
        burns["pc_caller"], 16
    )
    assert len({event["pc_callee"] for event in events}) == 4


def statements(machine, *arguments):
    return [
        event["statement"] for event in streamed(machine, "--counters", "statement", *arguments)
    ]


@core
@pytest.mark.parametrize("flags", [(), ("-O0",)], ids=["O2", "O0"])
def test_statements_in_c(machine, build, flags):
    program = build("calls.c", *flags)
    assert statements(machine, *calls_of("typed", "mixed"), "--", program, "statements") == [
        r'typed(negative=-5, text="a \"quoted\"\n<line> é�\x1b", colour=GREEN, flag=true, '
        "letter='x', small=65535, seventh=77) = -10",
        r"typed(negative=1, text=NULL, colour=3, flag=false, letter='\n', small=0, seventh=-1) = 2",
        f'typed(negative=0, text="{"y" * 255}"..., colour=RED, flag=false, '
        r"letter='\'', small=0, seventh=0) = 0",
        'mixed(ratio=?, large={...}, after=42) = "done"',
    ]


def test_statements_in_other_languages_and_without_dwarf(host, build):
    for program, prefix in ((build("throws.cpp"), "shop::"), (build("panics.rs"), "panics::")):
        assert statements(host, "--calls", f"{prefix}validate", "--", program, 2) == [
            f'{prefix}validate(name="order", number=0) = 0',
            f'{prefix}validate(name="order", number=1)',
        ]
    assert statements(host, "--calls", "main.validate", "--", build("gocalls"), 1) == [
        'main.validate(name="order", number=0) = (5, true)'
    ]
    (bare,) = statements(host, "--calls", "tiny", "--", build("calls.c", "-g0"), "counting", 2)
    assert bare.startswith(f"tiny({'x0' if IS_ARM64 else 'rdi'}=0x1, ") and bare.endswith(" = 0x4")


def test_the_whole_host_is_refused(host):
    refused = host.shell(f"setpriv --bounding-set -all --inh-caps -all {host.program} -a --zones")
    assert refused.returncode == 2 and "name the target" in refused.stderr
