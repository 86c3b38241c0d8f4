"""--coro, on the runtimes and releases that come from outside Debian."""

import os

import pytest

from harness import WORKLOADS
from harness.calls import trace
from harness.coroutines import Coroutines, check_scenes, follow, line_of
from harness.toolchains import GO_RELEASES, STRIPPED, TOKIO_BUILDS, build_crate

TASKS, MAIN_RS = WORKLOADS / "tasks.py", WORKLOADS / "tokio_tasks" / "src" / "main.rs"


@pytest.mark.parametrize("release", GO_RELEASES)
def test_go(host, toolchains, release):
    program = toolchains.build_with_go(release, "goroutines", STRIPPED)
    found = follow(host, program, "scenes")
    check_scenes(found, "go")
    assert [(row["reason"], row["function"]) for row in found.of("awaits", "parent")] == [
        ("chan receive", "main.parent")
    ]
    found = follow(host, program, "collected", 2000)
    assert found.counts("churner") == (2000, 0, 0, 0) and found.run["lost_events"] == 0


@pytest.mark.parametrize("release", ["3.12", "3.13", "3.14", "3.15"])
def test_asyncio(host, toolchains, release):
    python = toolchains.from_conda(f"python={release}") / "bin" / "python3"
    for mode in ("lazy", "eager"):
        found = follow(host, python, TASKS, mode)
        check_scenes(found, "asyncio")
        assert found["leaf"]["line"] == line_of(TASKS, "def leaf")
        assert (found.counts("failing"), found.counts("doomed")) == ((1, 1, 0, 0), (1, 0, 1, 0))


def test_nim_2(host, build, toolchains):
    nim = toolchains.from_conda("nim=2", "--no-deps") / "bin" / "nim"
    flags = ["--debugger:native", "--cc:gcc", "--gcc.exe:gcc", "--gcc.linkerexe:gcc"]
    found = follow(host, build("dispatched.nim", *flags, compiler=nim))
    check_scenes(found, "asyncdispatch")
    assert found["leaf"]["line"] == line_of(WORKLOADS / "dispatched.nim", "proc leaf")


@pytest.mark.parametrize("settings", TOKIO_BUILDS)
def test_tokio(host, toolchains, settings):
    program = toolchains.tokio_tasks(settings)
    for flavor in ("single", "multi"):
        found = follow(host, program, flavor)
        check_scenes(found, "tokio")
        assert (found.counts("failing"), found.counts("doomed")) == ((1, 1, 0, 0), (1, 0, 1, 0))
        assert found.counts("forever") == (0, 0, 0, 1) and len(found.rows) == 9
    if settings == "debug info":
        assert found["leaf"]["line"] == line_of(MAIN_RS, "async fn leaf")
        (stall,) = Coroutines(host.record("--coro", "--", program, "multi").summary).of(
            "stalls", "blocker"
        )
        assert stall["line"] == line_of(MAIN_RS, "thread::sleep")


@pytest.mark.parametrize("level", "3s")
def test_what_a_plain_release_of_tokio_hides(host, level):
    program = build_crate("tokio_tasks", CARGO_PROFILE_RELEASE_OPT_LEVEL=level)
    traced = trace(host, "--coro", "--", program, "multi")
    row = Coroutines(traced.summary)[f"[spawned at src/main.rs:{line_of(MAIN_RS, 'spawn(leaf')}]"]
    assert row["calls"] == 2 and any("debug = true" in note for note in traced.run["notes"])
    host.shell(f"strip -o stripped {os.fspath(program)}")
    assert "strip = false" in host.profbpf("--coro", "--", "./stripped", "single").stdout
