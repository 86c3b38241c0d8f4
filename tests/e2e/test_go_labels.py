"""The labels of runtime/pprof, in unmodified programs."""

import pytest

from harness.bounds import assert_shares
from harness.labels import BY_ROUTE, SHARES, check_routes, shares_of
from harness.reports import column, summary_of

STRIPPED = "-ldflags=-s -w"


@pytest.mark.core
def test_a_stripped_program(machine, build):
    options = [*BY_ROUTE, *machine.often]
    # In an emulator, switching goroutines takes as long as a short request.
    scene = "routes" if machine.slowness == 1 else "long_routes"
    check_routes(
        machine.attach(
            build("golabels", STRIPPED), [scene, 600], *options, cpu=0.5 * machine.slowness
        )
    )


def test_beside_go_s_own_profile_of_the_same_run(host, build):
    program = build("golabels")
    with host.workload(program, "routes", 600, "own.pprof") as target:
        check_routes(host.record_for(1.5, target.pid, *BY_ROUTE))
        target.terminate()
        target.wait()
    theirs = column(summary_of(host, "own.pprof")["labels"], "samples", by="key")
    assert_shares(theirs, {f"route={route}": share for route, share in SHARES.items()})


def test_system_stacks_and_the_collector(host, build):
    # It runs already: one that starts within the run has no labels for its first moments.
    profile = host.attach(build("golabels"), ["garbage", 600], "--group-by", "job", cpu=1)
    assert shares_of(profile).keys() <= {"job=allocate", "@runtime=gc", ""}

    # Before Go 1.21, a function on the system stack shows only as the closure that it runs there.
    def groups_with(function):
        stacks = profile.stacks
        return {stack[0] for stack in stacks if any(name.startswith(function) for name in stack)}

    assert groups_with("runtime.gcBgMarkWorker") == {"@runtime=gc"}
    assert "job=allocate" in groups_with("runtime.systemstack")
    assert groups_with("main.churn.func1") <= {"job=allocate", "@runtime=gc"}
    assert profile.count("job=allocate") > 10


def test_a_constant_that_is_not_in_memory(host, build):
    profile = host.attach(build("golabels"), ["cold", 600], "--group-by", "constant", cpu=0.3)
    groups = {stack[0] for stack in profile.stacks if "main.serve_login" in stack}
    assert groups == {"constant=never looked at"}


def test_a_program_without_labels_has_no_such_section(host, build):
    assert "labels" not in host.record("--", build("goservice"), 0.3).summary
