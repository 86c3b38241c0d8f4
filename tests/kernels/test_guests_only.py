"""What needs a kernel of our own: to lock it down, to change it, or to watch all of its tasks."""

import contextlib

import pytest

from harness.kernels import NEWEST
from harness.machines import words

pytestmark = pytest.mark.core


def test_it_is_the_kernel_that_was_asked_for(machine, kernel):
    major, minor = map(int, machine.shell("uname -r").stdout.split(".")[:2])
    assert (major, minor) > (6, 18) if kernel == NEWEST else f"{major}.{minor}" == kernel


def test_a_locked_down_kernel(boot, kernel):
    with contextlib.closing(boot(kernel, "lockdown=confidentiality")) as locked:
        shown = locked.profbpf("--", "true")
        assert shown.returncode == 1 and shown.stderr.count("\n") == 1
        assert "locked down" in shown.stderr and "lockdown=integrity" in shown.stderr
        assert "locked down, and" in locked.profbpf("doctor").stdout
        # Unlike its other messages, a trace in the kernel's log fails a test.
        locked.check_log()
        locked.shell("echo l >/proc/sysrq-trigger")
        with pytest.raises(AssertionError, match="Call Trace"):
            locked.check_log()


def test_hidden_kernel_addresses(machine, build):
    setting = "/proc/sys/kernel/kptr_restrict"
    hide = f'echo 2 >{setting}; trap "echo 0 >{setting}" EXIT;'
    profile = machine.record("--", build("shapes.c"), "in_kernel", 0.3, before=hide)
    assert profile.count("[kernel]_[k]") > 0.5 * profile.samples
    assert any("kptr_restrict" in note for note in profile.run["notes"])


def test_a_frequency_above_the_kernel_s_limit(machine):
    setting = "/proc/sys/kernel/perf_event_max_sample_rate"
    lower = f'echo 1000 >{setting}; trap "echo 100000 >{setting}" EXIT;'
    shown = machine.profbpf("-F", 1001, "--", "true", before=lower)
    assert shown.returncode == 1 and "perf_event_max_sample_rate" in shown.stderr


@pytest.mark.two_cpus
def test_more_threads_than_descriptors(machine, build):
    """Then each CPU is watched in place of each thread."""
    target, bystander = machine.install(build("shapes.c")), machine.install(build("split.c"))
    script = f"""
        (while :; do {words(bystander)} 0.05; done) >/dev/null &
        others=$!
        mkfifo ready
        {words(target)} many_threads 60 300 >ready &
        trap "kill $! $others" EXIT
        read line <ready
        ulimit -n 200
        {machine.recording_command("--verbose", "-d", 1.5)} -p $!"""
    profile = machine.results(machine.shell(script))
    assert "watching each CPU" in profile.process.stderr
    profile.assert_called_by("worker", "leaf")
    assert [row["comm"] for row in profile.summary["processes"]] == ["shapes"]


def test_attaching_to_ten_thousand_threads(machine, build):
    assert not machine.shell("echo 20000 >/proc/sys/kernel/threads-max").returncode
    profile = machine.attach(build("shapes.c"), ["many_threads", 600, 10_000], "-d", 1)
    profile.assert_called_by("worker", "leaf")
    assert profile.run["lost_events"] == 0


@pytest.mark.two_cpus
def test_a_cpu_that_is_offline(machine, build):
    switch = "/sys/devices/system/cpu/cpu1/online"
    offline = f'echo 0 >{switch}; trap "echo 1 >{switch}" EXIT;'
    profile = machine.record("--", build("split.c"), 0.5, before=offline)
    assert profile.count("burn") == profile.samples_in(0.5)
