"""What probes may cost a target, what gives way beyond that, and what is said of it."""

import re
import signal
import time

import pytest

from harness.calls import UNLIMITED, Traced, calls_of, trace
from harness.cgroups import own_cgroup
from harness.leftovers import altered_files
from harness.paces import Pace, attached, finish, held, release, tracing
from harness.reports import dump_of, report, summary_of
from harness.terminals import Terminal
from harness.waiting import wait_until

core, alone = pytest.mark.core, pytest.mark.alone
ESTIMATES = 0.2  # how close they are said to come
ROUGH_ESTIMATES = 1 / 3
DEFAULT_SLOWDOWN = 1 / (1 - 0.25)
TOO_LOW = "estimates may be too low"
ROUGH = "estimates are rough"
FIGURES = ("calls", "total_ns", "self_ns", "p50_ns", "p99_ns", "max_ns")


@pytest.fixture
def steady(build):
    return build("steady.c")


def notes_of(traced):
    return "\n".join(traced.run["notes"])


@core
@pytest.mark.portable
def test_the_hottest_functions_are_taken_off_and_the_rest_stay_exact(machine, build):
    interval = 0.0005 * machine.slowness**4
    program = build("steady.c", f"-DSELDOM_INTERVAL={interval}", "-DLEAST_SELDOM_CALLS=11")
    options = ["--max-overhead", 25, *calls_of("often", "compute", "seldom")]
    traced = trace(machine, *options, "--", program, "calling", 100, machine.slowness)
    assert traced["seldom"]["calls"] == Pace.parse(traced.process.stdout).seldom_calls > 10
    assert not traced["seldom"]["taken_off"] and not traced["seldom"]["untimed"]
    assert sorted(traced.run["probes"]["taken_off"]) == ["compute", "often"]
    for row in (traced["often"], traced["compute"]):
        assert row["taken_off"] and [row[key] for key in FIGURES] == [None] * len(FIGURES)
    assert traced.run["estimated"] == [] and traced.run["lost_events"] == 0


@alone
def test_a_running_target_is_protected_by_default(host, steady):
    line, traced = attached(host, [steady, "calling", 100, 1], "--calls", "steady:*")
    assert traced["seldom"]["calls"] == Pace.parse(line).seldom_calls
    assert {"often", "compute"} <= set(traced.run["probes"]["taken_off"])
    assert traced.run["probes"]["slowdown"] < DEFAULT_SLOWDOWN
    assert "timed no more" in traced.process.stderr and "often" in notes_of(traced)
    assert "set --max-overhead" not in traced.process.stderr

    assert summary_of(host, "run.pbpf") == traced.summary
    assert "TOO HOT" in report(host, "run.pbpf").stdout
    taken_off = {
        event["name"] for event in dump_of(host, "run.pbpf") if event["kind"] == "taken_off"
    }
    assert taken_off == set(traced.run["probes"]["taken_off"])


def test_the_limit_can_be_lifted(host, steady):
    line, traced = attached(host, [steady, "calling", 100, 0.4], "--calls", "often", *UNLIMITED)
    traced.assert_counts({"often": Pace.parse(line).steps})
    assert traced.run["probes"]["slowdown"] > 2 and not traced.run["probes"]["taken_off"]


def test_a_command_stays_exact_and_is_warned_of_at_once(host, steady):
    with tracing(host, "--zones", "--", steady, "zoned", 100, 100) as profbpf:
        assert "times slower" in profbpf.stderr.readline()
    traced = trace(host, "--zones", "--", steady, "zoned", 100, 0.4)
    traced.assert_counts({"step": Pace.parse(traced.process.stdout).steps})
    assert traced.run["estimated"] == []


@pytest.mark.parametrize("work", [600, 3000])
@alone
def test_the_stated_slowdown_is_what_the_target_felt(host, steady, work):
    command = [steady, "allocating", work, 1]
    traced = trace(host, "--alloc", "--", *command)
    with held(host, *command) as alone:
        release(alone)
        usual = Pace.parse(alone.stdout.readline())
    felt = Pace.parse(traced.process.stdout).step_ns / usual.step_ns
    assert traced.run["probes"]["slowdown"] == pytest.approx(felt, rel=1 / 3)
    assert traced.run["probes"]["overhead"] < 1


@pytest.mark.parametrize(("scene", "work"), [("allocating", 3000), ("counting", 0)])
@alone
def test_allocations_are_estimated_by_the_progress_of_the_target(host, steady, scene, work):
    line, traced = attached(host, [steady, scene, work, 2.5], "--alloc")
    assert traced.run["heap"]["allocs"] == pytest.approx(Pace.parse(line).steps, rel=ESTIMATES)
    assert traced.run["heap"]["live_bytes"] is None and "allocations" in traced.run["estimated"]
    assert traced.run["probes"]["slowdown"] < DEFAULT_SLOWDOWN
    assert "Tracing in windows" in traced.process.stderr
    assert summary_of(host, "run.pbpf") == traced.summary


@alone
def test_a_counter_tells_of_a_target_that_ends_before_the_second_window(host, steady):
    line, traced = attached(host, [steady, "counting", 0, 1], "--alloc")
    assert traced.run["heap"]["allocs"] == pytest.approx(Pace.parse(line).steps, rel=ESTIMATES)
    assert TOO_LOW not in notes_of(traced)


@alone
def test_a_counter_tells_of_a_change_of_pace_after_the_last_window(host, build):
    slowing = build("steady.c", "-DLATER_WORK=30")
    line, traced = attached(host, [slowing, "counting", 0, 1], "--alloc")
    assert traced.run["heap"]["allocs"] == pytest.approx(Pace.parse(line).steps, rel=ESTIMATES)


@pytest.mark.parametrize("threads", [2, 6])
@alone
def test_several_threads_are_estimated_or_marked(host, build, threads):
    line, traced = attached(host, [build("counting_threads.c"), threads, 2], "--alloc")
    error = ROUGH_ESTIMATES if ROUGH in notes_of(traced) else ESTIMATES
    least = 0 if "allocations" in traced.run["lower_bounds"] else 1 - error
    assert least < traced.run["heap"]["allocs"] / int(line) < 1 + error


@alone
def test_zones_are_estimated_and_keep_their_share_of_the_time(host, steady):
    # Part of a hit's cost lies outside its zone, so the share depends on the machine. The median
    # leaves out the few waits for a CPU, which fall within a zone or outside it by chance.
    line, exact = attached(host, [steady, "zoned", 1000, 0.5], "--zones", *UNLIMITED)
    share = exact["step"]["p50_ns"] / Pace.parse(line).step_ns
    line, traced = attached(host, [steady, "zoned", 1000, 2.5], "--zones")
    row = traced["step"]
    assert row["seen"] < row["calls"] / 2 and "zones" in traced.run["estimated"]
    assert row["calls"] == pytest.approx(Pace.parse(line).steps, rel=ESTIMATES)
    assert row["total_ns"] / 2.5e9 == pytest.approx(share, rel=ESTIMATES)
    assert row["total_ns"] < traced.run["duration_ns"]
    assert row["max_ns"] is None and row["p50_ns"]
    assert "Zones [estimated]" in report(host, "run.pbpf").stdout


@alone
def test_switches_of_goroutines_are_estimated(host, build):
    rounds = 5_000_000
    _, traced = attached(host, [build("goroutines"), "pairs", rounds], "--coro")
    rows = traced.summary["coroutines"]
    (partner,) = (row for row in rows if row["name"] == "main.partner")
    assert partner["runs"] == pytest.approx(rounds, rel=ESTIMATES)
    assert sum(row["exec_ns"] for row in rows) < traced.run["duration_ns"]


@alone
def test_a_marked_coroutine_keeps_its_one_row_through_the_windows(host, steady):
    line, traced = attached(host, [steady, "marked", 3000, 2.5], "--coro")
    (row,) = (row for row in traced.summary["coroutines"] if row["name"] == "step")
    assert row["file"].endswith("steady.c") and "coroutines" in traced.run["estimated"]
    assert row["runs"] == pytest.approx(Pace.parse(line).steps, rel=ESTIMATES)


@alone
def test_a_short_command_is_estimated_to_its_end(host, steady):
    options = ["--max-overhead", 1, "--zones"]
    traced = trace(host, *options, "--", steady, "zoned", 3000, 0.3)
    assert "zones" in traced.run["estimated"]
    assert ROUGH in notes_of(traced) or TOO_LOW in notes_of(traced)
    assert traced["step"]["calls"] == pytest.approx(
        Pace.parse(traced.process.stdout).steps, rel=ESTIMATES
    )
    # It is unknown if the window closed on a step that was waiting for a CPU.
    assert (traced["step"]["total_ns"] or 0) <= (1 + ESTIMATES) * traced.run["duration_ns"]


@alone
def test_work_that_goes_by_a_timer_is_estimated_or_warned_of(host, steady):
    line, traced = attached(host, [steady, "zoned", 300, 1], "--zones", "--calls", "seldom")
    assert traced["step"]["calls"] > 2 * traced["step"]["seen"]
    (times,) = re.findall(r"goes by a timer they are up to (\S+) times", notes_of(traced))
    assert (
        traced["seldom"]["calls"] < (1 + ESTIMATES) * float(times) * Pace.parse(line).seldom_calls
    )


def test_what_windows_cannot_know(host, steady):
    options = ["--max-overhead", 5, "--zones", "--calls", "main"]
    traced = trace(host, *options, "--", steady, "zoned", 0, 1)
    row = traced["main"]
    assert (row["seen"], row["calls"], row["total_ns"], row["p50_ns"]) == (1, None, None, None)
    assert TOO_LOW in notes_of(traced) and "zones" in traced.run["lower_bounds"]


def test_a_busy_target_with_a_small_quota_gets_that_note_too(host, steady):
    with own_cgroup(host, "cpu") as cgroup, held(host, steady, "zoned", 0, 100) as target:
        cgroup.limit_cpu(20_000)
        host.shell(f"echo {target.pid} >{cgroup.directory}/cgroup.procs").check_returncode()
        release(target)
        traced = trace(host, "--zones", "-d", 1.5, "-p", target.pid)
    assert TOO_LOW in notes_of(traced) and traced.run["probes"]["slowdown"] < DEFAULT_SLOWDOWN


def test_a_trigger_that_has_fired_costs_nothing_more(host, steady):
    options = ["--start-at", "often", "--calls", "seldom"]
    traced = trace(host, *options, "--", steady, "calling", 100, 0.5)
    assert traced.run["probes"]["hits"] < Pace.parse(traced.process.stdout).steps / 10


@pytest.fixture
def shell(host):
    """Job control needs one: the kernel drops SIGTSTP for a group that no shell looks after."""
    terminal = Terminal(host.directory)
    yield terminal
    terminal.close()


def traced_in(host, shell):
    shell.wait_for("Saved run.pbpf")
    return Traced(summary_of(host, "run.pbpf"))


def suspend(shell, *more_keys):
    shell.press("C-z")
    for key in more_keys:
        shell.press(key)
    shell.wait_for("Stopped")


def test_ctrl_z_takes_the_probes_out_until_profbpf_goes_on(host, steady, shell):
    with held(host, steady, "calling", 100, 100) as target:
        release(target)
        shell.run(host.command_line("--calls", "seldom", "-o", "run.pbpf", "-p", target.pid))
        shell.wait_for("Profiling")
        assert altered_files(target.pid)
        suspend(shell)
        assert not altered_files(target.pid)
        time.sleep(0.3)
        shell.run("fg")
        wait_until(lambda: altered_files(target.pid))
        time.sleep(0.1)
        shell.press("C-c")
        traced = traced_in(host, shell)
    assert traced.run["skipped_ns"] > 0.3e9 and traced.run["lost_events"] == 0
    assert traced["seldom"]["calls"] > 10 and not traced["seldom"]["untimed"]


def test_a_run_that_is_suspended_past_its_end_ends_when_it_goes_on(host, steady, shell):
    with held(host, steady, "zoned", 100, 100) as target:
        release(target)
        shell.run(host.command_line("--zones", "-d", 1.5, "-o", "run.pbpf", "-p", target.pid))
        shell.wait_for("Profiling")
        suspend(shell)
        for _ in range(15):
            time.sleep(0.1)
            assert not altered_files(target.pid)
        shell.run("fg")
        assert traced_in(host, shell).run["duration_ns"] < 1.5e9


def test_ctrl_z_in_top(host, steady, shell):
    with held(host, steady, "calling", 100, 100) as target:
        release(target)
        shell.run(host.command_line("top", "--calls", "seldom", "-p", target.pid))
        wait_until(lambda: altered_files(target.pid))
        shell.wait_for("steady (PID")
        suspend(shell, "Down")  # so that it draws while the probes are going out
        assert not altered_files(target.pid)
        shell.run("fg")
        wait_until(lambda: altered_files(target.pid))
        shell.type("q")
        wait_until(lambda: not altered_files(target.pid))


def test_a_command_that_is_suspended_with_profbpf_stays_exact(host, steady, shell):
    command = host.command_line("--calls", "often", "-o", "run.pbpf", "--summary", "run.txt", "--")
    shell.run(f"{command} {steady} calling 100 1.5 >pace")
    shell.wait_for("Profiling")
    suspend(shell)
    shell.run("fg")
    traced_in(host, shell).assert_counts({"often": Pace.parse(host.read("pace")).steps})


def test_hits_are_only_counted_while_profbpf_does_not_answer(host, steady):
    with (
        held(host, steady, "zoned", 0, 2) as target,
        tracing(host, "--zones", *UNLIMITED, "-p", target.pid) as profbpf,
    ):
        profbpf.send_signal(signal.SIGSTOP)
        release(target)
        steps = Pace.parse(target.stdout.readline()).steps
        profbpf.send_signal(signal.SIGCONT)
        traced = finish(host, profbpf)
    lost, probes, heard = traced.run["lost"], traced.run["probes"], 2 * traced["step"]["calls"]
    assert probes["hits"] == 2 * steps and probes["slowdown_is_lower_bound"]
    # A full ring also loses the stacks of the slowest zones. Its last gap may be too small for a
    # zone's beginning and still hold the end, which is then neither lost nor part of a call.
    assert heard - 1 <= 2 * steps - lost["unheard"] <= heard + lost.get("ring_full", -1) + 1
