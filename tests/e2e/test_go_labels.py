"""The labels of runtime/pprof, in unmodified programs."""

import json

import pytest

from harness.labels import BY_ROUTE, check_routes, shares_of

STRIPPED = "-ldflags=-s -w"


@pytest.mark.core
def test_a_stripped_program(machine, build):
    options = [*BY_ROUTE, "-d", machine.slowness]
    # In an emulator, switching goroutines takes as long as a short request.
    scene = "routes" if machine.slowness == 1 else "long_routes"
    check_routes(machine.attach(build("golabels", STRIPPED), [scene, 600], *options))


def test_beside_go_s_own_profile_of_the_same_run(host, build):
    ours = shares_of(host.record("--", build("golabels"), "routes", 3, "own.pprof"))
    theirs = json.loads(host.profbpf("report", "own.pprof", "--format", "json").stdout)["labels"]
    assert len(theirs) >= 3
    routes = {row["key"]: row["share"] for row in theirs if row["key"].startswith("route=")}
    assert {key: ours[key] for key in routes} == pytest.approx(routes, abs=0.15)


def test_system_stacks_and_the_collector(host, build):
    # It runs already: one that starts within the run has no labels for its first moments.
    profile = host.attach(build("golabels"), ["garbage", 600], "--group-by", "job", "-d", 1)
    assert shares_of(profile).keys() <= {"job=allocate", "@runtime=gc", ""}

    # Before Go 1.21, a function on the system stack shows only as the closure that it runs there.
    def groups_with(function):
        stacks = profile.stacks
        return {stack[0] for stack in stacks if any(name.startswith(function) for name in stack)}

    assert groups_with("runtime.gcBgMarkWorker") == {"@runtime=gc"}
    assert "job=allocate" in groups_with("runtime.systemstack")
    assert profile.count("job=allocate") > 0.9 * profile.count("main.churn.func1") > 10


def test_a_constant_that_is_not_in_memory(host, build):
    profile = host.record("--", build("golabels"), "cold", 0.3)
    assert shares_of(profile)["constant=never looked at"] > 0.8


def test_a_program_without_labels_has_no_such_section(host, build):
    assert "labels" not in host.record("--", build("goservice"), 0.3).summary
