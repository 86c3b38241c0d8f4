"""Names from perf maps and jitdump files."""

import os
import signal

import pytest

from harness.reports import assert_bpf_takes_over
from harness.waiting import wait_until

FIRST, SECOND, UNNAMED = "the 1st!", "2nd \\x1b[2J", "[anonymous code]"
OWN_TMP = ["unshare", "--mount", "--pid", "--fork", "sh", "-c"]


@pytest.fixture
def generator(host, build):
    """Shell text that runs it as PID 1, with the test's directory as its /tmp."""
    (host.directory / "generator").write_bytes(build("generator.c").read_bytes())
    (host.directory / "generator").chmod(0o755)
    return lambda *arguments: [
        *OWN_TMP,
        'mount --bind . /tmp; exec ./generator "$@"',
        "sh",
        *arguments,
    ]


@pytest.mark.parametrize("kind", ["map", "snapshot", "dump"])
def test_an_address_that_is_used_again(host, generator, kind):
    profile = host.record("--", *generator(kind, 0.5, 3))
    assert not profile.count(FIRST, "for_second") and not profile.count(SECOND, "for_first")
    first, second = (
        profile.count("main", *path) for path in ((FIRST, "for_first"), (SECOND, "for_second"))
    )
    # A map has no times, so what was taken just as it changed has neither name.
    least = 1 if kind == "dump" else 0.6
    assert (
        first >= least * profile.count("for_first")
        and second >= least * profile.count("for_second") > 0
    )
    assert profile.function(FIRST)["module"] == "[jit]"
    profile.assert_complete()


def test_an_address_that_was_used_again_before_the_map_was_first_read(host, generator):
    held = ["sh", "-c", 'touch held; until [ -e go ]; do sleep 0.02; done; exec "$@"', "sh"]
    names = host.directory / "perf-1.map"
    with host.profiling("--", *held, *generator("map", 0.4)) as profbpf:
        wait_until((host.directory / "held").exists)
        profbpf.send_signal(signal.SIGSTOP)
        (host.directory / "go").touch()
        wait_until(lambda: names.exists() and "2nd" in names.read_text())
        profbpf.send_signal(signal.SIGCONT)
        profile = host.finish(profbpf)
    assert profile.count(UNNAMED, "for_first") == profile.samples_in(0.4)
    assert profile.count(SECOND, "for_second") and not profile.count(SECOND, "for_first")


@pytest.mark.alone  # profbpf must come to the map within the half second that the process lives
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: os.chown(path, 65534, 0), "belongs to another user"),
        (lambda path: os.utime(path, (0, 0)), "older than the process"),
        (lambda path: os.link(path, path.with_name("other")), "a link to another file"),
        (lambda path: path.symlink_to(path.rename(path.with_name("other")).name), None),
        (lambda path: (path.unlink(), os.mkfifo(path)), None),
        (lambda path: os.truncate(path, 1 << 40), None),
    ],
)
def test_a_map_that_is_not_to_be_trusted(host, generator, spoil, reason):
    planted = host.directory / "perf-1.map"
    planted.write_text("1000 7fffffffffff planted\n")
    spoil(planted)
    profile = host.record("--", *generator("none", 0.15))
    assert profile.count(UNNAMED) == profile.samples_in(0.3) and not profile.count("planted")
    assert not reason or reason in " ".join(profile.run["notes"])


@pytest.mark.core
def test_unwinding_goes_through_it(machine, build):
    profile = machine.attach(build("generator.c"), ["dump", 600], cpu=0.6 * machine.slowness**2)
    assert profile.count("main", FIRST, "for_first") == profile.all_but_rarely(profile.samples)
    assert_bpf_takes_over(machine, profile)
