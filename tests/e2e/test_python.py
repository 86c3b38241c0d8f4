"""Python's own frames, with Debian's interpreter, which is stripped and has no libpython."""

import shutil

import pytest

from harness.snakes import (
    BARE_FILES,
    BARE_SCRIPT,
    PYTHON,
    SNAKES,
    blocked_in,
    check_fresh_code,
    check_hops,
    check_split,
    check_threads,
    line_of,
)


@pytest.mark.parametrize("check", [check_split, check_hops, check_threads, check_fresh_code])
def test_known_scenes(host, check):
    check(host, PYTHON)


def test_thousands_of_threads_that_never_wake(host):
    profile = host.attach(PYTHON, [SNAKES, "threads", 600, 3000], "--off-cpu", "--no-cpu", "-d", 1)
    assert blocked_in(profile, "doze") == pytest.approx(3000 * profile.run["duration_ns"], rel=0.03)


def test_a_forked_child_and_stacks_that_user_space_unwinds(host):
    profile = host.record("--unwinder", "user", "--", PYTHON, SNAKES, "forked", 0.5)
    profile.assert_called_by("forked", "repeat", "split", "sixty")


@pytest.mark.parametrize("mode", ["exact", "growth"])
def test_allocations_go_to_the_python_line(host, mode):
    profile = host.record(f"--alloc={mode}", "--", PYTHON, SNAKES, "hoard", 0)
    top = profile.summary["allocations"][0]
    assert (top["name"], top["line"]) == ("hoard", line_of("bytearray"))
    assert top["bytes"] == pytest.approx(20 << 20, abs=4096 if mode == "exact" else 1 << 20)


def check_bare_script(profile):
    profile.assert_called_by("<module>", "outer")
    inner = [stack for stack in profile.stacks.elements() if "inner" in stack]
    assert sum("outer" in stack for stack in inner) == profile.all_but_rarely(len(inner))
    assert len(inner) > 0.9 * profile.count("outer")


def test_in_a_container(sandbox):
    root = sandbox.make_root("snake", {str(path): path for path in BARE_FILES})
    sandbox.start("snake", sandbox.make_bundle(root, PYTHON, "-Sc", BARE_SCRIPT))
    profile = sandbox.record("--container", "snake", "-d", 0.8, "-F", 1999)
    check_bare_script(profile)
    assert profile.function("inner")["module"] == "<string>"


def test_an_unknown_version_has_native_frames_and_says_so(host):
    """Debian's own, but for the number by which it says what it is."""
    version = int(host.shell(f"{PYTHON} -c 'import sys; print(sys.hexversion)'").stdout)
    future = host.directory / "python3"
    shutil.copy(PYTHON, future)
    future.write_bytes(
        future.read_bytes().replace(
            version.to_bytes(8, "little"), (0x036300F0).to_bytes(8, "little")
        )
    )
    profile = host.record("--", future, SNAKES, "split", 0.3)
    assert "only its native frames" in " ".join(profile.run["notes"]) and "3.99" in " ".join(
        profile.run["notes"]
    )
    assert profile.count("_PyEval_EvalFrameDefault") >= profile.samples_in(0.3).least
    profile.assert_complete()


def test_its_unwinder_is_loaded_once_a_target_needs_it(host):
    loaded = "loaded the BPF program python_sample_unwinding"
    assert loaded not in host.record("-v", "--", "sleep", 0.1).process.stderr
    late = f"sleep 0.1; {PYTHON} {SNAKES} split 0.3; {PYTHON} {SNAKES} split 0.3"
    profile = host.record("-v", "--", "sh", "-c", late)
    assert profile.process.stderr.count(loaded) == 1
    assert profile.count("split") >= profile.samples_in(0.6).least


def test_a_refused_unwinder_leaves_the_native_frames_and_says_so(host, build):
    shim = build("verifier_stats.c", "-shared", "-fPIC")
    before = f"env REFUSED_PROGRAM=python_sample_u VERIFIER_STATS=stats LD_PRELOAD={shim}"
    profile = host.record("--", PYTHON, SNAKES, "split", 0.3, before=before)
    notes = " ".join(profile.run["notes"])
    assert "only its native frames, as the kernel refused the BPF program python_" in notes
    assert profile.count("_PyEval_EvalFrameDefault") >= profile.samples_in(0.3).least
    profile.assert_complete()


def test_doctor(host):
    with host.workload(PYTHON, SNAKES, "waiting", 0) as python:
        assert "the frames of Python 3.11" in host.profbpf("doctor", "-p", python.pid).stdout


@pytest.mark.core
def test_on_each_kernel(machine):
    for path in BARE_FILES:
        machine.install(path)
    profile = machine.attach(PYTHON, ["-Sc", BARE_SCRIPT], "--off-cpu", cpu=0.3 * machine.slowness)
    check_bare_script(profile)
    assert blocked_in(profile, "doze", "wakeups") > 10
