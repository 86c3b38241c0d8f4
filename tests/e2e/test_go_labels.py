"""The labels of runtime/pprof, in unmodified programs."""

import pytest

from harness.bounds import assert_shares
from harness.labels import BY_ROUTE, SHARES, check_routes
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


def test_a_constant_that_is_not_in_memory(host, build):
    profile = host.attach(build("golabels"), ["cold", 600], "--group-by", "constant", cpu=0.3)
    groups = {stack[0] for stack in profile.stacks if "main.serve_login" in stack}
    assert groups == {"constant=never looked at"}


def test_a_program_without_labels_has_no_such_section(host, build):
    assert "labels" not in host.record("--", build("goservice"), 0.3).summary
