"""Allocations that are hard to see: they are counted all the same, or said to be missing."""

import os
import shutil

import pytest

from harness import BUILD
from harness.calls import UNLIMITED
from harness.heaps import Heap, follow_heap
from harness.machines import HELD
from harness.reports import report, summary_of
from harness.toolchains import STRIPPED
from harness.users import NOBODY

GNU = "-D_GNU_SOURCE"
LIBRARY = BUILD / "lib/libprofbpf-alloc.so"
EVERY_BLOCK = ("--sample-bytes", 1, *UNLIMITED)
UNSEEN = "unseen_allocations"
ROUNDS = 100
HOARD = """
import mmap
def hoard(): return [(n, n) for n in range(100_000)]
def own(): return mmap.mmap(-1, 1 << 20)
kept = hoard(), own()
"""


@pytest.fixture
def bypass(build):
    return build("bypass.c", GNU)


@pytest.fixture
def plugin(build):
    return build("bypass.c", "-DPLUGIN", "-shared", "-fPIC")


def sample_all(machine, *command):
    return follow_heap(machine, *command, mode="sampled", options=EVERY_BLOCK)


def check_steps(heap, name):
    assert heap.figures(name) == (ROUNDS, 1000 * ROUNDS, 0, ROUNDS, 1000 * ROUNDS)
    assert heap.figures("own_step") == (2 * ROUNDS, 2100 * ROUNDS, ROUNDS, ROUNDS, 2000 * ROUNDS)
    assert heap.figures("given_away")[3] == 0 and UNSEEN not in heap.run["lost"]


def check_unseen(heap, words):
    assert heap.run["lost"][UNSEEN] == 1 and "allocations" in heap.run["lower_bounds"]
    assert any(words in note for note in heap.run["notes"]), heap.run["notes"]


@pytest.mark.parametrize("way", [pytest.param("deepbind", marks=pytest.mark.core), "dlmopen"])
def test_a_plugin_that_binds_past_the_library(machine, bypass, plugin, way):
    machine.install(LIBRARY)
    heap = sample_all(machine, bypass, way, ROUNDS, plugin)
    check_steps(heap, "plugin_step")
    assert heap.figures("plugin_starts")[:2] == (1, 77)
    assert heap.total["methods"] == ["exact", "library"]


def test_a_plugin_is_found_by_its_loader_s_own_path_and_needs_no_probes(host, build, plugin):
    program = build("bypass.c", GNU, f"-Wl,--enable-new-dtags,-rpath,{plugin.parent}")
    heap = sample_all(host, program, "plain", ROUNDS, plugin.name)
    check_steps(heap, "plugin_step")
    assert heap.total["methods"] == ["library"]
    assert "not known without" in report(host, "run.pbpf", "--view", "mappings").stdout


def test_such_a_plugin_from_before_the_run(host, bypass, plugin):
    preloaded = {"LD_PRELOAD": str(LIBRARY), "PROFBPF_SAMPLE_BYTES": "1"}
    command = [bypass, "deepbind", ROUNDS, plugin]
    with host.spawn(*command, **HELD | {"env": HELD["env"] | preloaded}) as target:
        target.stdout.readline()
        with host.profiling("--alloc=sampled", *UNLIMITED, "-p", target.pid) as profiler:
            target.communicate("\n")
            heap = Heap(host.finish(profiler).summary)
    assert heap.figures("plugin_step") == (ROUNDS, 1000 * ROUNDS, 0, ROUNDS, 1000 * ROUNDS)
    assert heap.figures("given_away")[3] == 0


def test_a_plugin_that_is_too_busy_for_the_probes(host, bypass, plugin):
    heap = follow_heap(host, bypass, "deepbind", 100_000, plugin, mode="sampled")
    check_unseen(heap, "reaches the allocator directly")
    assert heap.total["live_bytes"] is None and heap.bytes("plugin_step")
    assert "not known" in report(host, "run.pbpf", "--view", "leaks").stdout


def test_an_allocator_s_own_functions(host, build):
    program = build("bypass.c", GNU, "-Wl,--no-as-needed", "-ljemalloc")
    check_steps(sample_all(host, program, "mallocx", ROUNDS), "extended_step")


def test_an_allocator_that_is_preloaded_first(host, bypass, plugin):
    script = f'LD_PRELOAD="libjemalloc.so.2:$LD_PRELOAD" exec {bypass} plain {ROUNDS} {plugin}'
    check_steps(sample_all(host, "sh", "-c", script), "plugin_step")


@pytest.mark.parametrize("kind", ["env -i", "musl, env -i", "set-user-ID", "static"])
def test_a_child_that_does_not_load_the_library(host, build, kind):
    flags = ["-static"] * (kind == "static")
    program = build("blocks.c", GNU, *flags, compiler="musl-gcc" if "musl" in kind else "gcc")
    if kind == "set-user-ID":
        program = shutil.copy(program, host.directory)
        os.chown(program, NOBODY.pw_uid, -1)
        os.chmod(program, 0o4700)
    before = "env -i" if "env" in kind else ""
    script = f"{before} {program} steady 200; true"
    heap = follow_heap(host, "sh", "-c", script, mode="sampled", options=UNLIMITED)
    assert "windows" in heap.total["methods"] and heap.bytes("steady") == 200_000


@pytest.mark.parametrize("mode", ["exact", "sampled"])
@pytest.mark.parametrize("flags", ["-static", "-l:libjemalloc_pic.a -lstdc++ -lm"])
def test_a_child_whose_allocator_has_no_symbols(host, build, flags, mode):
    program = build("blocks.c", GNU, *flags.split(), "-s", "-Wl,--exclude-libs,ALL")
    heap = follow_heap(host, "sh", "-c", f"{program} steady 200; true", mode=mode)
    check_unseen(heap, "has no symbols")
    assert summary_of(host, "run.pbpf") == heap.summary


def test_a_program_of_32_bits(host, build):
    program = build("spin32.c", "-m32", "-static", "-nostdlib", "-no-pie", "-fno-pic")
    check_unseen(follow_heap(host, program), "of 32 bits")


def test_no_line_is_blamed_for_python_s_arenas(host):
    heap = follow_heap(host, "/usr/bin/python3", "-Sc", HOARD)
    check_unseen(heap, "PYTHONMALLOC=malloc")
    assert set(heap.names("mappings")) == {"[arenas of Python objects]", "own"}
    assert heap.figures("[arenas of Python objects]", "mappings")[1] > 100_000 * (56 + 32)


def test_python_s_objects_are_sampled_only_from_malloc(host):
    command = ["/usr/bin/python3", "-Sc", HOARD]
    check_unseen(follow_heap(host, *command, mode="sampled"), "PYTHONMALLOC=malloc")
    options = ["--sample-bytes", "16K"]
    heap = follow_heap(
        host, "env", "PYTHONMALLOC=malloc", *command, mode="sampled", options=options
    )
    assert UNSEEN not in heap.run["lost"]
    of_hoard = (row for row in heap.summary["allocations"] if row["name"].startswith("hoard"))
    assert sum(row["bytes"] for row in of_hoard) > 100_000 * 56


def test_go_s_calls_into_c_need_the_library(host, build):
    program = build("gocgo", STRIPPED)
    assert UNSEEN not in follow_heap(host, program, 0.05, mode="sampled").run["lost"]
    check_unseen(follow_heap(host, "env", "-i", program, 0.2, mode="sampled"), "its C code")
