"""--coro, on the runtimes and releases that come from outside Debian."""

import os
import sysconfig

import pytest

from harness import WORKLOADS
from harness.bounds import Between
from harness.calls import MS, trace
from harness.coroutines import Coroutines, check_scenes, follow, line_of
from harness.toolchains import GO_RELEASES, STRIPPED, TOKIO_BUILDS, build_crate

TASKS, MAIN_RS = WORKLOADS / "tasks.py", WORKLOADS / "tokio_tasks" / "src" / "main.rs"
BOXED_RS, PYTHON = MAIN_RS.with_name("boxed.rs"), "/usr/bin/python3"
EDGES_RS = MAIN_RS.with_name("edges.rs")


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


@pytest.mark.parametrize("release", ["1.23", "local", "go1.27.3"])
def test_pulled_iterators_of_go(host, toolchains, release):
    found = follow(host, toolchains.build_with_go(release, "gopull", STRIPPED))
    assert [found[name]["calls"] for name in ("evens", "words", "squares")] == [3, 2, 1]
    assert found["evens"]["line"] == line_of(WORKLOADS / "gopull" / "main.go", "func evens")
    assert "runtime.corostart" not in found.rows


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flags", [(), ("-O0",)], ids=" ".join)
def test_boost_coroutine2(host, build, compiler, flags):
    found = follow(host, build("generators.cpp", *flags, "-lboost_context", compiler=compiler))
    assert {name: found.counts(name) for name in found.rows} == {
        "drained": (3, None, 0, 0),
        "filled": (3, None, 0, 0),
        "dropped": (3, None, 3, 0),
        "undestroyed": (1, None, 0, 0),
    }
    assert "coroutines" not in found.run["lower_bounds"]


@pytest.mark.parametrize("release", ["3.12", "3.13", "3.14", "3.15"])
def test_asyncio(host, toolchains, release):
    python = toolchains.from_conda(f"python={release}") / "bin" / "python3"
    for mode, runtime in [("lazy", "asyncio"), ("eager", "asyncio"), ("lazy", "python")]:
        found = follow(host, python, TASKS, mode, runtime)
        check_scenes(found, runtime)
        assert found["leaf"]["line"] == line_of(TASKS, "def leaf")
        assert (found.counts("failing"), found.counts("doomed")) == ((1, 1, 0, 0), (1, 0, 1, 0))


def test_trio(host):
    found = follow(host, PYTHON, WORKLOADS / "nursery.py")
    counts = [found.counts(name) for name in ("blocker", "failing", "doomed")]
    assert counts == [(3, 0, 0, 0), (1, 1, 0, 0), (1, 0, 1, 0)]
    assert found["blocker"]["runs"] == 6 and found["blocker"]["exec_ns"] >= 60 * MS
    assert "unseen_coroutines" not in found.run["lost"]


@pytest.mark.parametrize("release", ["3.0.12", "3.1.4"])
def test_cython(host, release):
    """The two keep a coroutine's name at different places."""
    source = WORKLOADS / "compiled.pyx"
    built = host.shell(
        f"{PYTHON} -m pip install -qqq --target cython cython=={release} && "
        f"PYTHONPATH=cython {PYTHON} -m cython -3 -o compiled.c {source} && "
        f"gcc -shared -fPIC -s -I{sysconfig.get_path('include')} -o compiled.so compiled.c"
    )
    assert built.returncode == 0, built.stderr
    program = """import asyncio, compiled, time
time.sleep(0.2)
for coroutine in compiled.quick(), compiled.Shop().slow(), compiled.quick():
    asyncio.run(coroutine)"""
    found = follow(host, PYTHON, "-c", program)
    for name, calls, least, text in [
        ("quick", 2, 20, "def quick"),
        ("Shop.slow", 1, 50, "def slow"),
    ]:
        row = found[name]
        assert (row["calls"], row["line"]) == (calls, line_of(source, text))
        assert row["file"].endswith("compiled.pyx") and row["exec_ns"] >= least * MS


def test_what_cannot_be_followed_is_said(host, toolchains):
    old_python = toolchains.from_conda("python=3.10") / "bin" / "python3"
    for command, words in [
        ([old_python, TASKS], "3.11 to"),
        ([PYTHON, "-c", "import greenlet, time; time.sleep(0.2)"], "greenlets"),
        (["node", "-e", "setTimeout(() => 0, 200)"], "JavaScript"),
    ]:
        run = follow(host, *command).run
        assert run["lost"]["unseen_coroutines"] == 1 and "coroutines" in run["lower_bounds"]
        assert any(words in note for note in run["notes"]), run


def test_other_executors_of_rust_are_said(host):
    programs = build_crate("executors").parent
    for name, words in [("smol", "smol"), ("executors", "futures' ")]:
        host.shell(f"strip -o stripped {programs / name}")
        for program in (programs / name, "./stripped"):
            run = follow(host, program).run
            assert run["lost"]["unseen_coroutines"] == 1 and "coroutines" in run["lower_bounds"]
            assert any(words in note for note in run["notes"]), run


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
        assert found.counts("forever") == (0, 0, 0, 1) and len(found.rows) == 10
    if settings == "debug info":
        assert found["leaf"]["line"] == line_of(MAIN_RS, "async fn leaf")
        (stall,) = Coroutines(host.record("--coro", "--", program, "multi").summary).of(
            "stalls", "blocker"
        )
        assert stall["line"] == line_of(MAIN_RS, "thread::sleep")


def tasks_of(found):
    return {name: row for name, row in found.rows.items() if row["runtime"] == "tokio"}


@pytest.mark.parametrize("settings", TOKIO_BUILDS)
@pytest.mark.parametrize("flavor", ["single", "multi"])
def test_panics_and_block_on_of_tokio(host, toolchains, settings, flavor):
    program = toolchains.tokio_tasks(settings)
    found = Coroutines(host.record("--coro", "--", program, flavor, "edges").summary)
    assert {name: found.counts(name) for name in tasks_of(found)} == {
        "edges::recovering": (1, 0, 0, 0),
        "edges::reporting": (1, 0, 0, 0),
        "edges::relapsing": (1, 1, 0, 0),
    }
    # Without DWARF, one that is inlined whole is known only by the function that blocks on it.
    (name,) = found.rows.keys() & {"edges::direct", "[block_on in tokio_tasks::edges::play]"}
    (fatal,) = (name for name in found.rows if "fatal" in name)
    assert found.counts(fatal) == (1, 1, 0, 0)
    direct, measured = found[name], host.measured()
    assert (found.counts(name), found.counts("edges::brief")) == ((1, 0, 0, 0), (3, 0, 0, 0))
    assert direct["exec_ns"] == Between(measured.total("direct"), direct["wall_ns"] - 299 * MS)
    assert found["edges::brief"]["exec_ns"] >= measured.total("brief")
    assert direct["children_exec_ns"] == sum(row["exec_ns"] for row in tasks_of(found).values())
    assert direct["wake_delay_ns"] is None and "coroutines" not in found.run["lower_bounds"]
    if settings == "debug info":
        assert direct["line"] == line_of(EDGES_RS, "async fn direct")
        causes = {row["line"]: row["max_ns"] for row in found.of("stall_causes", name)}
        assert causes[line_of(EDGES_RS, "from_millis(40)")] >= 40 * MS


def test_a_block_on_that_is_older_than_the_attach(host, toolchains):
    program = toolchains.tokio_tasks("debug info")
    for flavor in ("single", "multi"):
        summary = host.attach(program, [flavor, "ticking"], "--coro", "-d", 0.4).summary
        (row,) = summary["coroutines"]
        assert (row["name"], row["adopted"], row["live"]) == ("tokio_tasks::edges::ticker", 1, 1)


@pytest.mark.parametrize("settings", TOKIO_BUILDS)
def test_boxed_futures_of_tokio(host, toolchains, settings):
    for flavor in ("single", "multi"):
        found = follow(host, toolchains.tokio_tasks(settings), flavor, "boxed")
        assert {name: (row["calls"], row["line"]) for name, row in tasks_of(found).items()} == {
            "boxed::quick": (1, line_of(BOXED_RS, "spawn(a)")),
            "boxed::slow": (1, line_of(BOXED_RS, "spawn(b)")),
            "boxed::first": (1, line_of(BOXED_RS, "spawn(other)")),
            "boxed::second": (2, line_of(BOXED_RS, "spawn(other)")),
        }
        for name in ("quick", "slow", "first"):
            assert found[f"boxed::{name}"]["exec_ns"] >= found.measured.total(name)


@pytest.mark.parametrize("level", "3s")
def test_what_a_plain_release_of_tokio_hides(host, level):
    program = build_crate("tokio_tasks", CARGO_PROFILE_RELEASE_OPT_LEVEL=level)
    traced = trace(host, "--coro", "--", program, "multi")
    row = Coroutines(traced.summary)[f"[spawned at src/main.rs:{line_of(MAIN_RS, 'spawn(leaf')}]"]
    assert row["calls"] == 2 and any("debug = true" in note for note in traced.run["notes"])
    boxed = follow(host, program, "multi", "boxed")
    assert {name: row["calls"] for name, row in tasks_of(boxed).items()} == {
        f"[spawned at src/boxed.rs:{line_of(BOXED_RS, f'spawn({name})')}]": calls
        for name, calls in [("a", 1), ("b", 1), ("other", 3)]
    }
    host.shell(f"strip -o stripped {os.fspath(program)}")
    table = host.profbpf("--coro", "--", "./stripped", "single").stdout
    assert "strip = false" in table and "Lost: nothing" not in table
