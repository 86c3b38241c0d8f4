"""What arm64 does differently, beyond the core tests."""

import contextlib

import pytest

from harness.architectures import NEWEST_ARM_CPU
from harness.bounds import Between
from harness.builds import NO_UNWIND_DATA
from harness.calls import MS, calls_of, trace
from harness.labels import BY_ROUTE, check_routes
from harness.machines import words

pytestmark = pytest.mark.core

SHAPES = {
    "untouched_array": ["untouched_array", "leaf"],
    "sized_at_run_time": ["sized_at_run_time", "leaf"],
    "never_returns": ["never_returns", "finish", "leaf"],
    "cfa_on_stack": ["cfa_on_stack", "leaf"],
    "cfa_in_register": ["cfa_in_register", "changes_register", "leaf"],
    "through_plt": ["through_plt", "pthread_testcancel@plt"],
}


def record_shapes(machine, program, shapes, *options):
    script = "; ".join(words(machine.install(program), shape, 0.3) for shape in shapes)
    return machine.record(*options, "--", "sh", "-c", script)


def test_frames_of_each_kind(machine, build):
    profile = record_shapes(machine, build("shapes.c"), SHAPES)
    found = {shape: profile.count("main", *path) for shape, path in SHAPES.items()}
    assert found == dict.fromkeys(SHAPES, profile.samples_in(0.3)), profile
    assert sum(found.values()) - found["through_plt"] == profile.all_but_rarely(
        profile.count("leaf")
    ), profile.incomplete()


@pytest.mark.parametrize("flags", [(), ("-fno-omit-frame-pointer",)], ids=["", "frame pointers"])
def test_code_without_unwind_data(machine, build, flags):
    program = build("shapes.c", *NO_UNWIND_DATA, *flags)
    profile = record_shapes(machine, program, ["in_handler"])
    assert (
        profile.count("main", "in_handler", "interrupted")
        >= profile.count("leaf")
        == profile.samples_in(0.3)
    )


@pytest.mark.parametrize("unwinder", ["bpf", "user"])
def test_go_and_c_in_one_stack(machine, build, unwinder):
    program = build("gocgo", env={"CGO_ENABLED": "1"})
    profile = machine.attach(program, [600], "--unwinder", unwinder, cpu=1)
    whole = [stack for stack in profile.stacks.elements() if stack[0] == "runtime.goexit"]
    for leaf in ("spin_in_c", "main.workInGo"):
        assert any({leaf, "work_in_c", "main.callC"} <= set(stack) for stack in whole), profile
    profile.assert_complete(but=0.01)


def test_a_go_service(machine, build):
    profile = machine.attach(build("goservice"), [600], cpu=1.5)
    profile.assert_complete(but=0.01)


def test_the_system_stack_of_go_before_1_21(machine, build):
    program = build("golabels", compiler="/usr/lib/go-1.19/bin/go", env={"GOROOT": ""})
    profile = machine.attach(program, ["garbage", 600], cpu=1.5)
    marking = [
        stack for stack in profile.stacks.elements() if "runtime.gcBgMarkWorker.func2" in stack
    ]
    path = ("runtime.goexit", "runtime.gcBgMarkWorker", "runtime.systemstack")
    assert {stack[:3] for stack in marking if stack[0] != "[incomplete]"} == {path}, profile
    profile.assert_complete(but=0.01)


@pytest.mark.parametrize(
    "flags",
    [(), ("-DPOLAR=1",), ("-DOTEL", "-mtls-dialect=trad"), ("-DOTEL", "-ftls-model=initial-exec")],
    ids=" ".join,
)
def test_labels_of_a_library_that_is_loaded_later(machine, build, flags):
    library = machine.install(build("labelled.c", "-shared", "-fPIC", *flags))
    check_routes(
        machine.attach(build("loader.c"), [600, library], *BY_ROUTE, *machine.often, cpu=0.6)
    )


def test_long_jumps_and_tail_calls(machine, build):
    program = build("calls.c")
    jumps = trace(machine, *calls_of("jump_*", "jumped_over"), "--", program, "jumps", 4)
    jumps.assert_counts(
        {"jump_target": 4, "jumped_over": 4, "jump_out": 4}, {"jumped_over": 2, "jump_out": 2}
    )
    assert jumps["jump_target"]["self_ns"] == Between(
        120 * MS, machine.measured().total("jump_target") - 8 * MS
    )
    tails = trace(machine, *calls_of("is_even", "is_odd", "tail_to_*"), "--", program, "tails", 200)
    tails.assert_counts({"is_even": 404, "is_odd": 400, "tail_to_libc": 4, "tail_to_own": 4})


CYCLES = ("--event", "cycles")
LIMIT = "/proc/sys/kernel/perf_event_max_sample_rate"


def check_the_limit_is_put_back(machine, build):
    """Slow interrupts make the kernel lower it. The second run starts after that."""
    sample = machine.command_line(*CYCLES, "-F", 99, "-o")
    shown = machine.shell(f"""
        {words(machine.install(build("split.c")))} 600 >/dev/null &
        target=$!
        {sample} first.pbpf -p $target >/dev/null 2>&1 &
        first=$!
        while [ $(cat {LIMIT}) = 100000 ] && kill -0 $first; do sleep 0.1; done
        cat {LIMIT}
        {sample} second.pbpf -p $target >/dev/null 2>messages &
        until grep -qs ^Profiling messages || ! kill -0 $!; do sleep 0.1; done
        kill -9 $first
        sleep 1
        kill -9 $! $target
        while grep -qs 'profbpf-limit) [^Z]' /proc/[0-9]*/stat; do sleep 0.1; done
        cat {LIMIT}""")
    during, after = map(int, shown.stdout.split())
    assert during < after == 100000


def test_signed_return_addresses_and_cycles(boot, kernel, build):
    with contextlib.closing(boot(kernel, cpu=NEWEST_ARM_CPU)) as machine:
        assert "paca" in machine.read("/proc/cpuinfo")
        check_the_limit_is_put_back(machine, build)
        profile = machine.attach(build("shapes.c"), ["in_handler", 600], *CYCLES, cpu=0.6)
        assert machine.record("--", "true").run["event"] == "cpu-clock"
        calls = trace(machine, "--calls", "works", "--", build("calls.c"), "working", 50)
    assert profile.run["event"] == "cycles" and 0 < profile.in_bpf < 1
    assert profile.count("main", "in_handler", "interrupted") >= profile.count("leaf") > 100
    assert calls.summary["slowest_calls"][0]["stack"][-2:] == ["working", "works"]
