"""The numbers are right: shares, totals, and whose time it is."""

import signal

import pytest

from harness.bounds import assert_shares, sampled
from harness.daemons import daemon_on
from harness.machines import HELD, words
from harness.reports import assert_bpf_takes_over

SPLIT = {"sixty": 6, "thirty": 3, "ten": 1}


@pytest.mark.core
def test_a_known_split_is_found(machine, build):
    profile = machine.attach(build("split.c"), [60], *machine.often, cpu=0.8 * machine.slowness**2)
    assert_shares({name: profile.count(name, "burn") for name in SPLIT}, SPLIT)
    for name in SPLIT:
        profile.assert_called_by("main", name)
    profile.assert_complete()
    assert_bpf_takes_over(machine, profile)


@pytest.mark.alone
def test_shares_within_two_points_and_the_total_within_three_percent(host, build):
    """It takes so many samples for the bounds to be that tight."""
    profile = host.record("-F", 9999, "--", build("split.c"), 3)
    own = {name: host.measured().total(name) for name in SPLIT}
    assert_shares(
        {name: profile.function(name)["total_ns"] // profile.period_ns for name in SPLIT}, own
    )
    assert profile.function("main")["total_ns"] == profile.about(ns=sum(own.values()), precision=0)


@pytest.mark.parametrize("periods", [0.5, 1, 3])
def test_a_job_whose_timer_keeps_step_with_the_rate(host, build, periods):
    profile = host.record("-F", 1000, "--", build("split.c"), 0.6, round(periods * 1e6))
    own = {name: host.measured().total(name) for name in SPLIT}
    for name in SPLIT:
        assert profile.function(name)["total_ns"] == profile.about(ns=own[name])


@pytest.mark.core
@pytest.mark.parametrize("weights", [(), ("--measure-weights",)])
@pytest.mark.portable
def test_cpu_time_is_the_kernel_s_own(machine, build, weights):
    """The second form weighs samples as on cycles, which a virtual machine cannot count."""
    profile = machine.record(*machine.often, *weights, "--", build("shapes.c"), "leaf", 1)
    assert profile.function("leaf")["total_ns"] == profile.about(1)


def test_measured_weights_leave_out_idle_time(host, build):
    script = f"for i in 1 2 3 4 5; do {build('shapes.c')} leaf 0.1; sleep 0.2; done"
    profile = host.record(*host.often, "--measure-weights", "--", "sh", "-c", script)
    assert profile.function("leaf")["total_ns"] == profile.about(0.5)


def test_measured_weights_leave_out_the_time_before_sampling(host, build):
    """Set-up takes a tenth of a second or more with probes, and would go to the first sample."""
    options = ("--measure-weights", "--calls", "main", "-d", 0.2)
    profile = host.attach(build("split.c"), [60], *options)
    assert 0 < profile.run["cpu_ns"] <= profile.run["duration_ns"] + profile.period_ns


def test_measured_weights_leave_out_rests(host, build):
    turns = ("--window", "300ms", "--interval", "600ms", *host.often, "--measure-weights")
    with (
        host.workload(build("split.c"), 60) as target,
        daemon_on(host, *turns, "-p", target.pid) as daemon,
    ):
        daemon.await_windows(3)
        daemon.stop()
    run = daemon.summary()["run"]
    assert run["scale"] > 2 and run["cpu_ns"] / run["scale"] <= 1.01 * run["sampled_ns"]
    period = 1e9 / run["frequency_hz"]
    weighed = run["cpu_ns"] / run["scale"]
    assert run["samples"] * period == sampled(
        weighed / host.clock_error().most, period, up_to=weighed
    )


def test_threads_briefer_than_the_period_still_count(host, build):
    profile = host.record("-F", 499, "--", build("shapes.c"), "brief_threads", 1, 1000)
    assert profile.run["cpu_ns"] == profile.about(ns=host.measured().total("cpu"))
    # Until its first instructions have run, a thread is where glibc has no unwind data.
    profile.assert_complete(but=0.01)


@pytest.mark.core
@pytest.mark.portable
def test_other_processes_are_left_out(machine, build):
    bystander = words(machine.install(build("split.c")), 60)
    profile = machine.record(
        *("--", build("shapes.c"), "leaf", 0.5),
        before=f'{bystander} >/dev/null & trap "kill $!" EXIT;',
    )
    assert [row["comm"] for row in profile.summary["processes"]] == ["shapes"]
    assert profile.count("leaf") > 0 and profile.count("burn") == 0


def test_the_sums_agree(host, build):
    profile = host.record("--", build("shapes.c"), "deep", 0.5, 50)
    total = profile.run["cpu_ns"]
    assert sum(profile.stacks.values()) == profile.samples
    assert total == profile.samples * (10**9 // 499)
    assert sum(row["self_ns"] for row in profile.summary["functions"]) == total
    assert sum(row["cpu_ns"] for row in profile.summary["processes"]) == total
    # However often it is on the stack.
    assert profile.function("recurse")["total_ns"] == profile.count("recurse") * (10**9 // 499)
    incomplete = sum(profile.run["incomplete_stacks"].values())
    assert profile.run["complete_stacks"] + incomplete == profile.samples


def test_every_lost_sample_is_counted(host, build):
    """While profbpf is stopped its ring buffer fills, and the target must not notice."""
    with (
        host.spawn(build("shapes.c"), "deep", 2.5, 500, **HELD) as target,
        host.profiling("-p", target.pid, "-F", 9999, "--unwinder", "user") as profbpf,
    ):
        profbpf.send_signal(signal.SIGSTOP)
        assert target.communicate("\n")[0] == "ready\n" and target.returncode == 0
        profbpf.send_signal(signal.SIGCONT)
        profile = host.finish(profbpf)
    assert profile.run["lost"]["ring_full"] == profile.run["lost_events"] > 0
    assert profile.samples + profile.run["lost_events"] == profile.samples_in(2.5)
    assert profile.run["incomplete_stacks"]["ring_full"] > 0
    assert "ring buffer was full" in host.profbpf("report", "run.pbpf").stdout
