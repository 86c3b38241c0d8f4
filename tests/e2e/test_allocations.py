"""--alloc, against programs whose allocations are known."""

import pytest

from harness import BUILD
from harness.bounds import sampled
from harness.calls import trace
from harness.heaps import (
    Heap,
    check_cases,
    check_go_cases,
    check_go_shares,
    check_growth,
    follow_heap,
)
from harness.machines import HELD
from harness.reports import dump_of, report

GNU = "-D_GNU_SOURCE"
ALLOCATORS = {
    "glibc static": ("gcc", "-static"),
    "glibc without return probes": ("gcc", "-Wl,-u,sigaltstack"),
    "musl": ("musl-gcc",),
    "musl static": ("musl-gcc", "-static"),
    "jemalloc": ("gcc", "-ljemalloc"),
    "jemalloc static": ("gcc", "-l:libjemalloc_pic.a", "-lstdc++", "-lm"),
    "tcmalloc": ("gcc", "-ltcmalloc_minimal"),
    "tcmalloc static": ("gcc", "-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"),
    "mimalloc": ("gcc", "-lmimalloc"),
}
STRIPPED = "-ldflags=-s -w"
MEAN = 8192


@pytest.fixture
def blocks(build):
    return build("blocks.c", GNU)


@pytest.mark.core
def test_every_case(machine, blocks):
    heap = follow_heap(machine, blocks, "cases")
    check_cases(heap)
    assert heap.total["older_frees"] == 0 and heap.total["methods"] == ["exact"]
    assert heap.rows("plain")[0]["stack"][-3:] == ["main", "play_cases", "plain"]
    assert machine.profbpf("report", "--check", "run.pbpf").returncode == 0


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_allocator(host, build, allocator):
    compiler, *flags = ALLOCATORS[allocator]
    check_cases(follow_heap(host, build("blocks.c", GNU, *flags, compiler=compiler), "cases"))
    report(host, "--check", "run.pbpf")


@pytest.mark.parametrize("library", ["stdc++", "jemalloc", "tcmalloc_minimal", "mimalloc"])
def test_new_and_delete(host, build, library):
    throws = library != "mimalloc"  # Debian's is built as C
    program = build("operators.cpp", f"-l{library}", *["-DABORTS_WITHOUT_MEMORY"] * (not throws))
    heap = follow_heap(host, program)
    assert heap.process.stdout == "caught\n" * throws
    assert heap.figures("each_form") == (400, 32800, 400, 0, 0)
    assert heap.figures("contained") == (11, 5400, 11, 0, 0)
    assert heap.figures("afterwards") == (1, 40, 0, 1, 40)
    report(host, "--check", "run.pbpf")

    heap = follow_heap(host, program, mode="sampled", options=["--sample-bytes", "1"])
    assert heap.process.stdout == "caught\n" * throws
    assert heap.figures("each_form") == (400, 32800, 400, 0, 0)


def test_only_what_can_switch_stacks_rules_out_return_probes(host, build):
    def uses_them(*flags):
        program = build("blocks.c", GNU, *flags)
        return "return probe" in host.profbpf("--alloc", "--list", "--", program).stdout

    assert uses_them("-Wl,--no-as-needed", "-l:libcrypto.so.3")
    assert not uses_them("-Wl,-u,sigaltstack")


def test_a_well_known_wrapper_is_no_site(host, blocks):
    heap = follow_heap(host, blocks, "wrapped")
    assert heap.rows("wrapped")[0]["stack"][-2:] == ["wrapped", "xmalloc"]


def test_rust(host, build):
    heap = follow_heap(host, build("boxes.rs"))
    assert heap.figures("boxes::boxed") == (100, 4800, 100, 0, 0)
    assert heap.figures("boxes::grown") == (3, 6100, 2, 1, 1000)


def test_a_running_process(host, blocks):
    with host.spawn(blocks, "cases", **HELD) as target:
        target.stdout.readline()
        with host.profiling("--alloc", "-p", target.pid) as profiler:
            target.communicate("\n")
            heap = Heap(host.finish(profiler).summary)
    check_cases(heap)
    assert heap.total["older_frees"] == 1
    by_label = {row["key"]: row["alloc_bytes"] for row in heap.summary["labels"]}
    assert set(by_label) == {"", "route=/handed"} and by_label["route=/handed"] == 4800
    for section in ("labels", "processes"):
        for key, total in (("alloc_bytes", "bytes"), ("live_bytes", "live_bytes")):
            assert sum(row[key] for row in heap.summary[section]) == heap.total[total]


def test_blocks_that_change_hands(host, blocks):
    heap = follow_heap(host, blocks, "threads", 30000)
    allocs, _, frees, live, _ = heap.figures("swap")
    assert (allocs, frees, live, heap.run["lost_events"]) == (80000, 79996, 4, 0)
    assert heap.total["older_frees"] == 0
    assert "double free" not in report(host, "--check", "run.pbpf").stdout


def test_fork_and_exec(host, blocks):
    heap = follow_heap(host, blocks, "fork")
    assert heap.figures("before_fork") == (1, 1111, 0, 0, 0)
    assert heap.figures("in_child") == (1, 2222, 0, 1, 2222)
    assert not heap.rows("in_child", "peak") and heap.total["older_frees"] == 1
    check_cases(heap)
    report(host, "--check", "run.pbpf")


def test_leaks_the_peak_and_temporaries(host, blocks):
    heap = follow_heap(host, blocks, "leak")
    (leak,) = heap.summary["leaks"]
    assert (leak["name"], leak["live_bytes"]) == ("leaky", 300000)
    run, *events = dump_of(host, "run.pbpf", "--function", "leaky")
    end = run["time_ns"] + run["duration_ns"]
    ages = [end - event["time_ns"] for event in events if event["kind"] == "allocation"]
    assert leak["age_ns"] == pytest.approx(sum(ages) / 300, rel=0.001)
    held = {row["name"]: row["peak_bytes"] for row in heap.summary["peak"]}
    assert held == {
        "spike": 10 << 20,
        "table": 2000000,
        "cached": 300000,
        "leaky": 101000,
        "queued": 20000,
    }
    assert heap.total["peak_bytes"] == sum(held.values())
    assert max(row["live_bytes"] for row in heap.summary["heap"]) == heap.total["peak_bytes"]
    assert not {"leaky", "table", "queued"} & set(heap.names("temporaries"))
    sizes = {row["from_bytes"]: row["allocs"] for row in heap.summary["sizes"]}
    assert sizes == {512: 300, 1024: 300, 2048: 400, 65536: 20, 8 << 20: 1}
    assert sum(row["frees"] for row in heap.summary["lifetimes"]) == heap.total["frees"] == 591


def test_check_finds_faults(host, blocks):
    follow_heap(host, blocks, "twice", status=134)
    found = report(host, "--check", "run.pbpf", status=1).stdout
    assert "1 double free, and 1 overlapping block" in found and "freed again in twice" in found


def test_the_heap_as_a_counter_of_calls(host, blocks):
    options = ["--alloc", "--calls", "zeroed", "--counters", "memory"]
    (call,) = trace(host, *options, "--", blocks, "cases").summary["slowest_calls"]
    assert call["details"]["memory_heap"] == 2100


def test_go(host, build):
    check_go_cases(host, build("goheap", STRIPPED))
    heap = follow_heap(host, build("goheap", STRIPPED), "leak")
    assert sorted(heap.names("leaks")) == ["main.leaky", "main.stuck"]
    assert heap.figures("main.stuck", "leaks")[3] == 100 and not heap.total["leaks_unsure"]
    # Those of the last two collections' rounds, and a little more.
    assert (
        40 * 1024
        <= heap.bytes("main.leaky", "unswept_bytes")
        < heap.bytes("main.leaky", "live_bytes")
    )


def test_go_has_no_leaks_before_a_collection(host, build):
    heap = follow_heap(host, build("goheap", STRIPPED), "bursts")
    assert heap.names("leaks") == [] and heap.total["leaks_unsure"]
    assert heap.total["unswept_bytes"] == heap.total["live_bytes"]
    assert heap.bytes("main.garbage", "unswept_bytes") == 40 * 768
    text = report(host, "run.pbpf", "--view", "leaks").stdout
    assert "may be garbage" in text and "too few collections" in text


def test_go_samples(host, build):
    check_go_shares(host, build("goheap", STRIPPED), "go_spans")
    profiled = build("goheap", STRIPPED, "-tags=profiled")
    is_too_old = "go1.19" in host.shell(f"go version {profiled}").stdout
    check_go_shares(host, profiled, "go_spans" if is_too_old else "go_profile")


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_the_library_misses_nothing_at_a_mean_of_one(host, build, compiler):
    program = build("blocks.c", GNU, compiler=compiler)
    heap = follow_heap(host, program, "cases", mode="sampled", options=["--sample-bytes", 1])
    assert heap.total["methods"] == ["library"]
    assert heap.figures("resized") == (5, 1000271, 5, 0, 0)
    assert heap.figures("aligned") == (3, 1178, 2, 1, 50)


def check_shares(heap):
    assert heap.total["methods"] == ["library"] and "allocations" in heap.run["estimated"]
    size = sampled(1e8, MEAN)
    assert heap.figures("small_ones") == (size * 0.01, size, size * 0.01, 0, 0)
    assert heap.bytes("kept_ones", "live_bytes") == sampled(299e6, MEAN)


def test_the_library_in_a_command(host, blocks):
    options = ["--sample-bytes", MEAN]
    check_shares(follow_heap(host, blocks, "shares", 1000000, mode="sampled", options=options))


def test_the_library_as_the_user_preloads_it(host, blocks):
    preloaded = {
        "LD_PRELOAD": str(BUILD / "lib/libprofbpf-alloc.so"),
        "PROFBPF_SAMPLE_BYTES": str(MEAN),
    }
    with host.spawn(blocks, "shares", 1000000, **HELD | {"env": HELD["env"] | preloaded}) as target:
        target.stdout.readline()
        with host.profiling("--alloc=sampled", "-p", target.pid) as profiler:
            target.communicate("\n")
            heap = Heap(host.finish(profiler).summary)
    check_shares(heap)
    assert "[incomplete]" not in heap.names("allocations")


def test_the_library_under_a_plugin_s_new(host, build):
    plugin = build("operators.cpp", "-shared", "-fPIC")
    script = f"import ctypes; ctypes.CDLL('{plugin}').play()"
    assert follow_heap(host, "/usr/bin/python3", "-c", script, mode="sampled").process.stdout


@pytest.mark.alone
def test_windows_give_no_live_figures(host, blocks):
    with host.spawn(blocks, "steady", 60000, **HELD) as target:
        target.stdout.readline()
        with host.profiling("--alloc=sampled", "--max-overhead", 1, "-p", target.pid) as profiler:
            target.communicate("\n")
            heap = Heap(host.finish(profiler).summary)
    (row,) = heap.rows("steady")
    assert heap.total["methods"] == ["windows"] and heap.run["probes"]["off_ns"] > 0
    assert row["bytes"] == pytest.approx(60e6, rel=0.2)
    assert (row["frees"], row["live_bytes"], heap.total["live_bytes"]) == (None, None, None)
    assert not heap.summary["leaks"] and not heap.summary["heap"]
    assert "windows" in report(host, "run.pbpf", "--type", "inuse_space", status=1).stderr


@pytest.mark.core
def test_growth(machine, blocks):
    heap = follow_heap(machine, blocks, "touch", mode="growth")
    check_growth(machine, heap)
    assert heap.rows("touched")[0]["allocs"] is None and "probes" not in heap.run


def test_a_stripped_static_program_is_explained(host, build):
    process = host.profbpf("--alloc", "--", build("blocks.c", GNU, "-static", "-s"), "cases")
    assert "--alloc finds no malloc" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--alloc=all -p 1", "exact, sampled"),
        ("--alloc sampled -p 1", "--alloc=sampled"),
        ("--alloc --sample-bytes 1K -p 1", "needs --alloc=sampled"),
        ("--alloc=sampled --sample-bytes 0 -p 1", "takes a size"),
        ("--type inuse_space -p 1", "needs --alloc"),
        ("--alloc=growth --type inuse_space -p 1", "only --type alloc_space"),
        ("--alloc -a", "--alloc=growth"),
    ],
)
def test_wrong_usage(host, arguments, message):
    refused = host.shell(f"setpriv --bounding-set -all --inh-caps -all {host.program} {arguments}")
    assert refused.returncode == 2 and message in refused.stderr
