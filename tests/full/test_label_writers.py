"""Labels as other people's code writes them: each release of Go, Kitex, and two Rust crates."""

import json

import pytest

from harness.bounds import assert_shares, sampled
from harness.labels import (
    BY_ROUTE,
    SHARES,
    check_routes,
    check_routes_of_a_new_program,
    label_rows,
    samples_of,
)
from harness.toolchains import GO_RELEASES, STRIPPED, build_crate

LINKINGS = [
    ("-buildmode=pie", STRIPPED),
    ("-buildmode=pie", "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"),
    ("-tags=in_c", STRIPPED),
    ("-tags=in_c", "-buildmode=pie", "-ldflags=-s -w -linkmode=external"),
    ("-tags=in_c", "-ldflags=-s -w -linkmode=external -extldflags=-static"),
]


@pytest.mark.parametrize("release", GO_RELEASES)
def test_each_release_of_go(host, toolchains, release):
    program = toolchains.build_with_go(release, "golabels", STRIPPED)
    check_routes(host.attach(program, ["routes", 600], *BY_ROUTE, *host.often, cpu=0.2))
    rows = label_rows(host.attach(program, ["many", 600], *host.often, cpu=0.3))
    sets = {int(row["labels"]["count"]): row["labels"] for row in rows if "count" in row["labels"]}
    assert len(sets) == 32
    for labels in (row["labels"] for row in rows if row["key"] not in ("", "@runtime=gc")):
        count = int(labels["count"])
        assert labels == {"count": str(count)} | {f"key{i}": "v" * i for i in range(1, count)}
    assert samples_of(host.attach(program, ["garbage", 600], *host.often, cpu=0.6))["@runtime=gc"]


@pytest.mark.parametrize("release", ["1.19", "local"])
@pytest.mark.parametrize("flags", LINKINGS, ids=" ".join)
def test_each_way_to_link_go(host, toolchains, release, flags):
    program = toolchains.build_with_go(release, "golabels", *flags)
    profile = host.attach(program, ["routes", 600], *BY_ROUTE, *host.often, cpu=0.2)
    check_routes(profile)
    profile.assert_complete(but=0.002)
    assert profile.count("runtime.goexit") > profile.samples / 2
    if "-tags=in_c" in flags:
        profile = host.attach(program, ["in_c", 600], "--group-by", "job", cpu=0.2)
        assert {stack[0] for stack in profile.stacks if "cgocall" in str(stack)} == {"job=c"}


def test_a_kitex_server(host, build):
    # Its libraries take a third longer to compile well.
    hastily = "-gcflags=github.com/...=-N -l -dwarf=false"
    profile = host.record("--", build("kitex", STRIPPED, hastily), 4)
    theirs, ours = json.loads(profile.process.stdout), samples_of(profile)
    methods = {f"method={route[1:].title()}": share for route, share in SHARES.items()}
    assert_shares(ours, methods)
    # Both are samples, and Go's are every 10 ms.
    assert sum(theirs[key] for key in methods) == sampled(
        sum(ours[key] for key in methods) * profile.period_ns, 10e6 + profile.period_ns
    )


@pytest.mark.parametrize("crate", ["polar", "otel"])
def test_a_rust_crate(host, crate):
    program = build_crate("rust_labels")
    with host.spawn(program, crate, 600) as target:
        host.record_for(0.3, target.pid, *BY_ROUTE, *host.often)
    check_routes_of_a_new_program(host)
    host.shell(f"strip -o stripped {program}")
    with host.spawn("./stripped", crate, 600) as target:
        counts = samples_of(host.record_for(0.3, target.pid, *BY_ROUTE, *host.often))
    assert_shares(counts, {f"route={route}": share for route, share in SHARES.items()})
