"""Await chains in each release of Go, and on a server under load."""

import json
import subprocess

import pytest

from harness import WORKLOADS
from harness.awaits import Dump, check_parked_goroutines, dump_of, load_on
from harness.calls import UNLIMITED
from harness.coroutines import line_of
from harness.toolchains import GO_RELEASES, STRIPPED
from harness.waiting import wait_until

MAIN, SERVER = (WORKLOADS / "goparked" / name for name in ("main.go", "server.go"))
ROUTES = {
    "main.blockingRoute": ("main.blockingRoute", "// blocks"),
    "main.slowRoute": ("main.callBackend", "// awaits the backend"),
    "main.hangingRoute": ("main.hangingRoute", "// hangs"),
}


@pytest.mark.parametrize("release", GO_RELEASES)
def test_a_release(host, toolchains, release):
    program = toolchains.build_with_go(release, "goparked", STRIPPED)
    check_parked_goroutines(dump_of(host, program, ["park", 20]), MAIN, 20)


def test_position_independent_code(host, build):
    check_parked_goroutines(
        dump_of(host, build("goparked", "-buildmode=pie"), ["park", 5]), MAIN, 5
    )


@pytest.mark.parametrize("options", [["--awaits"], ["--coro", *UNLIMITED]], ids=" ".join)
def test_each_route_is_named_with_its_line(host, build, options):
    def hung():
        dump = Dump(host.profbpf("dump", server.pid, "--format", "json").stdout)
        return sum(row["count"] for row in dump.tasks if "main.hangingRoute" in row["stack"])

    with host.spawn(
        build("goparked", STRIPPED, "-tags=server"), "serve", 0, stdout=subprocess.PIPE
    ) as server:
        port = server.stdout.readline().split()[1]
        with load_on(host, port, "blocks", "slow", "hangs"):
            wait_until(hung)
            profile = host.record("-p", server.pid, "-d", 1.5, *options)
    found = {(row["handler"], row["function"], row["line"]) for row in profile.summary["awaits"]}
    wanted = {(name, site, line_of(SERVER, text)) for name, (site, text) in ROUTES.items()}
    assert wanted <= found, json.dumps(profile.summary["awaits"])
    reasons = {row["reason"] for row in profile.summary["awaits"]}
    assert ("IO wait" if "--coro" in options else "socket (IO wait)") in reasons
    shown = host.profbpf("report", "run.pbpf").stdout
    assert all(f"{SERVER}:{line}\n" in shown for _, _, line in wanted), shown
