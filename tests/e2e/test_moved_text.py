"""Programs that run their code from a copy, as they do for huge pages."""

import subprocess

import pytest

from harness.calls import UNLIMITED, trace
from harness.machines import await_cpu
from harness.reports import dump_of

PATH = ["main", "outer", "inner", "spin"]
BUILDS = {
    "PIE": (),
    "fixed, in one segment": ("-no-pie", "-Wl,-z,noseparate-code"),
    "library": ("-shared", "-fPIC", "-DIN_LIBRARY"),
}


@pytest.fixture
def mover(build, tmp_path):
    def make(kind="PIE"):
        built = build("moved_text.c", *BUILDS[kind])
        if kind != "library":
            return built
        subprocess.run(["gcc", built, "-o", tmp_path / "shell"], check=True)
        return tmp_path / "shell"

    return make


@pytest.mark.parametrize(
    ("kind", "how", "part"),
    [
        ("PIE", "remap", "all"),
        ("PIE", "memfd", "inner"),
        ("fixed, in one segment", "memfd", "all"),
        ("library", "remap", "inner"),
        ("library", "memfd", "all"),
    ],
)
def test_text_that_was_moved_before(host, mover, kind, how, part):
    profile = host.attach(mover(kind), [how, part, "early"], *host.often, cpu=0.1)
    profile.assert_called_by(*PATH)
    profile.assert_complete()
    assert profile.function("inner")["module"] == "moved_text"


@pytest.mark.parametrize("how", ["remap", "memfd", "fill"])
def test_text_that_moves_during_the_run(host, mover, how):
    start = host.starting(mover(), [how, "all", "late"])
    script = f"echo >&4; {await_cpu('$target', 0.3)}"
    profile = host.record_during(script, before=start, target="-p $target")
    # Until a copy has been filled and compared, it has no names.
    last = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "cpu_sample"][-1]
    assert [frame["name"] for frame in last["stack"]][3:5] == PATH[:2], profile
    profile.assert_called_by(*PATH)


def test_other_code_in_its_place_does_not_get_its_name(host, mover):
    profile = host.attach(mover(), ["foreign", "inner", "early"], *host.often, cpu=0.1)
    profile.assert_called_by("[anonymous code]", "spin")
    assert not profile.count("inner")


@pytest.mark.parametrize(("function", "is_moved"), [("inner", True), ("outer", False)])
def test_calls_in_moved_text_are_a_lower_bound(host, mover, function, is_moved):
    options = ["--calls", function, *UNLIMITED]
    profile = host.attach(mover(), ["remap", "inner", "early"], *options, cpu=0.05)
    assert ("calls" in profile.run["lower_bounds"]) == is_moved
    assert profile.run["lost"].get("moved_code", 0) == is_moved
    assert any(row["calls"] for row in profile.summary["calls"]) != is_moved


def test_a_command_that_would_copy_the_probes_is_refused(host, mover):
    refused = host.profbpf("--calls", "inner", "--", mover(), "remap", "all", "early")
    assert refused.returncode == 1 and "attach with -p once it runs" in refused.stderr


def test_a_child_that_would_copy_the_probes_goes_without(host, mover):
    script = f"{mover()} remap all early >ready & until [ -s ready ]; do sleep 0.01; done; kill $!"
    traced = trace(host, "--calls", "inner", "--", "sh", "-c", f"{script}; wait $!; echo $?")
    assert traced.process.stdout == "143\n" and traced.run["lost"]["moved_code"] == 1
