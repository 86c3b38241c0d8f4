"""The numbers are right: shares, totals, and whose time it is."""

import json
import signal

import pytest

from harness.daemons import PLACES
from harness.machines import HELD, words


@pytest.mark.core
def test_a_known_split_is_found(machine, build):
    profile = machine.attach(build("split.c"), [60], "-d", 2, "-F", 1999)
    for name, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        assert profile.share(name) == pytest.approx(share, abs=0.04)
        assert profile.count("main", name, "burn") > 0.95 * profile.count(name)
    assert profile.complete > 0.99
    assert profile.in_bpf > 0.5
    assert profile.run["lost_events"] == 0


@pytest.mark.core
@pytest.mark.parametrize("weights", [(), ("--measure-weights",)])
def test_cpu_time_is_the_kernel_s_own(machine, build, weights):
    """The second form weighs samples as on cycles, which a virtual machine cannot count."""
    seconds = machine.slowness
    profile = machine.record("-F", 999, *weights, "--", build("shapes.c"), "leaf", seconds)
    # An emulated CPU is charged for the time that its host keeps it waiting, and takes no samples.
    tolerance = 0.15 if machine.slowness == 1 or weights else 0.5
    assert profile.function("leaf")["total_ns"] == pytest.approx(seconds * 1e9, rel=tolerance)


def test_measured_weights_leave_out_idle_time(host, build):
    script = f"for i in 1 2 3 4 5; do {build('shapes.c')} leaf 0.1; sleep 0.2; done"
    profile = host.record("-F", 999, "--measure-weights", "--", "sh", "-c", script)
    assert profile.function("leaf")["total_ns"] == pytest.approx(0.5e9, rel=0.15)


def test_measured_weights_leave_out_the_time_before_sampling(host, build):
    """Set-up takes a tenth of a second or more with probes, and would go to the first sample."""
    options = ("--measure-weights", "--calls", "main", "-d", 0.2)
    profile = host.attach(build("split.c"), [60], *options)
    assert 0 < profile.run["cpu_ns"] <= 1.05 * profile.run["duration_ns"]


def test_measured_weights_leave_out_rests(host, build):
    with host.workload(build("split.c"), 60) as target:
        turns = ("--window", "1s", "--interval", "2s", "-F", 499, "--measure-weights")
        daemon = host.command_line("daemon", *PLACES, *turns, "-p", target.pid)
        assert not host.shell(f"{daemon} & sleep 5.5; kill $!; wait $!").returncode
    run = json.loads(host.profbpf("report", "--format", "json", "store").stdout)["run"]
    assert run["samples"] > 200 and run["scale"] > 1.5
    assert run["cpu_ns"] <= 1.1 * run["duration_ns"]  # it has one thread
    assert run["cpu_ns"] / run["scale"] == pytest.approx(run["samples"] * 1e9 / 499, rel=0.15)


def test_threads_briefer_than_the_period_still_count(host, build):
    profile = host.record("-F", 499, "--", build("shapes.c"), "brief_threads", 1, 1000)
    assert profile.function("worker")["total_ns"] == pytest.approx(1.05e9, rel=0.25)
    assert profile.complete > 0.9, profile


@pytest.mark.core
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
    assert 0.9 < profile.share("recurse") <= 1  # however often it is on the stack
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
    assert profile.samples + profile.run["lost_events"] == pytest.approx(2.5 * 9999, rel=0.15)
    assert profile.run["incomplete_stacks"]["ring_full"] > 0
    assert "ring buffer was full" in host.profbpf("report", "run.pbpf").stdout
