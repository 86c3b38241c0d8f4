"""Latency by route, on servers with a route that blocks, one that awaits and one that hangs."""

import subprocess

from harness import WORKLOADS
from harness.bounds import Between
from harness.calls import MS, UNLIMITED, Traced, calls_of
from harness.coroutines import line_of
from harness.snakes import PYTHON

FASTAPI, AXUM = WORKLOADS / "shop_api.py", WORKLOADS / "axum_shop/src/main.rs"
ASKED = 3


def trace_routes(host, server, patterns, order, report, hung):
    """The quick routes are each asked for on one connection, which the client times."""
    url = f"http://127.0.0.1:{server.stdout.readline().split()[-1]}"
    script = f"curl -sm 100 {url}/{hung} 2>&1 & echo $! >client"
    for name, route in [("order", order), ("report", report)]:
        requests = f"-o /dev/null {url}/{route} " * ASKED
        script += f"; curl -s -w '%{{time_total}}\\n' {requests} >{name}"
    options = [*calls_of(*patterns), *UNLIMITED, "-p", server.pid]
    traced = Traced(host.record_during(script, *options).summary)
    host.shell("kill $(cat client)")
    return traced


def check_routes(host, order, report, hung, waits_ms, blocks_ms):
    def asked_for(route):
        return sum(map(float, host.read(route).split())) * 1e9

    figures = [
        [row[key] for key in ("calls", "unwound", "unfinished", "untimed")]
        for row in (order, report, hung)
    ]
    assert figures == [[ASKED, 0, 0, 0], [ASKED, 0, 0, 0], [1, 0, 1, 0]]
    assert order["total_ns"] == Between(ASKED * waits_ms * MS, asked_for("order"))
    assert report["running_ns"] == Between(ASKED * blocks_ms * MS, asked_for("report"))
    assert order["waiting_ns"] > 0 and report["waiting_ns"] == 0 and hung["waiting_ns"] > 0


def test_fastapi(host, toolchains):
    python = toolchains.from_pypi(PYTHON, *FASTAPI.with_suffix(".txt").read_text().split())
    names = ["handle_order", "handle_report", "handle_events"]
    with host.spawn(python, FASTAPI, "serve", "uvloop", stdout=subprocess.PIPE) as server:
        traced = trace_routes(host, server, names, "order", "report", "events")
    order, report, hung = (f"serve.<locals>.{name}" for name in names)
    check_routes(host, traced[order], traced[report], traced[hung], 50, 20)
    assert traced.slowest(hung)[0]["await_line"] == line_of(FASTAPI, "# in handle_events")


def test_axum(host, toolchains):
    names = ["handle_order", "render_report", "wait_for_restock", "read_reply", "check_access"]
    names = [f"axum_shop::{name}" for name in names]
    with host.spawn(toolchains.build_crate("axum_shop"), stdout=subprocess.PIPE) as server:
        traced = trace_routes(host, server, names, "slow", "blocks", "hangs")
    order, report, hung, inner, outer = (traced[name] for name in names)
    check_routes(host, order, report, hung, 200, 30)
    check_routes(host, inner, report, hung, 0, 30)
    assert (outer["calls"], outer["unwound"], outer["unfinished"]) == (2 * ASKED + 1, 0, 1)
    assert traced.slowest(hung["name"])[0]["await_line"] == line_of(AXUM, "// hangs")
