"""Labels as other people's code writes them: each release of Go, Kitex, and two Rust crates."""

import json
import subprocess

import pytest

from harness import WORKLOADS
from harness.labels import BY_ROUTE, SHARES, check_routes, shares_of
from harness.toolchains import GO_RELEASES, STRIPPED

LINKINGS = [
    ("-buildmode=pie", STRIPPED),
    ("-tags=in_c", STRIPPED),
    ("-tags=in_c", "-buildmode=pie", "-ldflags=-s -w -linkmode=external"),
    ("-tags=in_c", "-ldflags=-s -w -linkmode=external -extldflags=-static"),
]


@pytest.mark.parametrize("release", GO_RELEASES)
def test_each_release_of_go(host, toolchains, release):
    program = toolchains.build_with_go(release, "golabels", STRIPPED)
    check_routes(host.record(*BY_ROUTE, "--", program, "routes", 0.7))
    rows = host.record("-F", 1999, "--", program, "many", 0.7).summary["labels"]
    sets = {int(row["labels"]["count"]): row["labels"] for row in rows if "count" in row["labels"]}
    assert len(sets) == 32
    for labels in (row["labels"] for row in rows if row["key"] not in ("", "@runtime=gc")):
        count = int(labels["count"])
        assert labels == {"count": str(count)} | {f"key{i}": "v" * i for i in range(1, count)}
    assert shares_of(host.record("--", program, "garbage", 0.5))["@runtime=gc"] > 0.02


@pytest.mark.parametrize("release", ["1.19", "local"])
@pytest.mark.parametrize("flags", LINKINGS, ids=" ".join)
def test_each_way_to_link_go(host, toolchains, release, flags):
    program = toolchains.build_with_go(release, "golabels", *flags)
    check_routes(host.record(*BY_ROUTE, "--", program, "routes", 0.5))
    if "-tags=in_c" in flags:
        assert shares_of(host.record("--", program, "in_c", 0.5))["job=c"] > 0.9


def test_a_kitex_server(host, build):
    profile = host.record("--", build("kitex", STRIPPED), 6)
    theirs = json.loads(profile.process.stdout)
    ours = {row["key"]: row["cpu_ns"] for row in profile.summary["labels"]}
    methods = {f"method={route[1:].title()}": share for route, share in SHARES.items()}
    for times, tolerance in ((ours, 0.03), (theirs, 0.1)):
        whole = sum(times[key] for key in methods)
        assert {key: times[key] / whole for key in methods} == pytest.approx(methods, abs=tolerance)
    assert sum(ours[key] for key in methods) == pytest.approx(
        sum(theirs[key] for key in methods), rel=0.1
    )


@pytest.fixture(scope="module")
def rust_labels(tmp_path_factory):
    target = tmp_path_factory.mktemp("cargo")
    command = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", target]
    subprocess.run(command, check=True, cwd=WORKLOADS / "rust_labels")
    return target / "release" / "rust_labels"


@pytest.mark.parametrize("crate", ["polar", "otel"])
def test_a_rust_crate(host, rust_labels, crate):
    check_routes(host.record(*BY_ROUTE, "--", rust_labels, crate, 1))
    host.shell(f"strip -o stripped {rust_labels}")
    shares = shares_of(host.record(*BY_ROUTE, "--", "./stripped", crate, 0.5))
    assert shares["route=/search"] == pytest.approx(0.5, abs=0.07)
