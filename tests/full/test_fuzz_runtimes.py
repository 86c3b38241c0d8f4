"""Seeded runs of the fuzzer of binaries, on excerpts of programs that use each runtime."""

import _asyncio
import struct
from pathlib import Path

import pytest

from harness.excerpts import Excerpt
from harness.fuzzing import Seed, fuzz
from harness.go_excerpts import MODULE_TYPES, GoExcerpt
from harness.toolchains import STRIPPED

RUNS = 2_000
OWN_FILES = b"main.rs", b"boxed.rs"
BOXED_FUTURE = "core::pin::Pin<alloc::boxed::Box<dyn core::future::future::Future>>"


def go_seed(program, functions, reach, keep_data=lambda excerpt: None):
    excerpt = GoExcerpt(program)
    excerpt.keep_functions(excerpt.named(rf"^runtime[./]({functions})$"))
    keep_data(excerpt)
    return Seed(bytes(excerpt), reach)


def keep_wait_reasons(excerpt):
    (text,) = excerpt.find(b"GC assist marking")
    for second in excerpt.pointers_to(text):
        excerpt.keep(second, 3 * 16)
        for entry in range(second, second + 3 * 16, 16):
            excerpt.keep(excerpt.word(entry), excerpt.word(entry + 8))


def keep_profile_rate(excerpt):
    (function,) = excerpt.named(r"^runtime\.profilealloc$")
    for address in excerpt.references(function):
        if excerpt.word(address) == 512 * 1024:
            excerpt.keep(address, 8)


def keep_type(excerpt):
    """The fuzzer asks for the first type, so that of a string takes its place, with its name."""
    types, name = excerpt.module[MODULE_TYPES], b"\0\7*string"
    (named,) = (at - types for at in excerpt.find(name) if at > types)
    # Of a string's type, the size and that of its pointers; its name follows at 40.
    records = excerpt.find(struct.pack("<2Q", 16, 8))
    record = next(at for at in records if excerpt.word(at + 40) & 0xFFFFFFFF == named)
    excerpt.image[excerpt.span(types, 48)] = excerpt.read(record, 48)
    excerpt.keep(types, 48)
    excerpt.keep(types + named, len(name))


@pytest.fixture
def go_program(toolchains):
    return toolchains.build_with_go("local", "golabels", STRIPPED)


def test_go_table(host, build, go_program):
    special = "mcall|morestack|clone|sigtramp|sigreturn.*|goexit|gcenable.gowrap1"
    labels = "systemstack|pprof.runtime_setProfLabel"
    tiny = build("tiny_go.c", "-g0", "-nostdlib", "-static", "-Wl,-z,noseparate-code,-n")
    seeds = [
        go_seed(
            go_program, f"{special}|{labels}", ["rules", "lines", "labels", "types"], keep_type
        ),
        go_seed(go_program, "gopark|ready|newproc|chanparkcommit", ["inlined calls"], keep_type),
        Seed(tiny.read_bytes(), ["inlined calls", "types"]),
    ]
    fuzz(host, "fuzz_binary", seeds, 2 * RUNS, FUZZ_JOB="frames")


def test_go_calls(host, go_program):
    seeds = [go_seed(go_program, "gopark|ready|newproc|mcall|gcenable.gowrap1", ["calls"])]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="calls")


def test_go_hooks(host, toolchains, go_program):
    profiled = toolchains.build_with_go("local", "goheap", STRIPPED, "-tags=profiled")
    sweep = r"\(\*sweepLocked\).sweep|\(\*mspan\).refillAllocCache"
    spans = r"\(\*mcache\).(refill|allocLarge)|\(\*mcentral\).cacheSpan|\(\*mheap\).alloc"
    seeds = [
        go_seed(
            go_program,
            "casgstatus|preemptPark",
            ["go", "runtime.casgstatus", "runtime.preemptPark", "IO wait"],
            keep_wait_reasons,
        ),
        go_seed(
            go_program,
            "mallocgc|mallocgcLarge|stackalloc|finishsweep_m",
            ["heap", "runtime.stackalloc", "runtime.finishsweep_m"],
        ),
        go_seed(go_program, sweep, ["runtime.(*sweepLocked).sweep"]),
        go_seed(go_program, spans, ["runtime.(*mcache).refill", "runtime.(*mcache).allocLarge"]),
        go_seed(
            profiled,
            "profilealloc|freeSpecial|memProfileInternal",
            ["sampled heap", "runtime.profilealloc", "runtime.freeSpecial"],
            keep_profile_rate,
        ),
    ]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="hooks")


def keep_spawn_sites(excerpt, function):
    """Those that it names are each a path, its length, a line and a column."""
    for place in excerpt.references(function):
        path, size = excerpt.pointers.get(place), excerpt.word(place + 8)
        if path and excerpt.segment_at(path) and excerpt.read(path, size).endswith(OWN_FILES):
            excerpt.keep(place, 24)
            excerpt.keep(path, size)


def task_seed(program, task, depth, others, reach, future=None):
    """The kind of task that is made by the least code, with `depth` levels of that code."""
    excerpt = Excerpt(program)

    def makers(poll):
        levels = [excerpt.pointers_to(poll)]
        for _ in range(depth):
            levels.append({user for address in levels[-1] for user in excerpt.users[address]})
        return set().union(*levels[1:])

    polls = excerpt.named(f"4task3raw4poll.*{task}")
    poll = min(polls, key=lambda poll: sum(excerpt.functions[at][1] for at in makers(poll)))
    if future:
        # An excerpt has no DWARF, so the symbol stands in for the name that is there.
        name = f"tokio::runtime::task::raw::poll<{future}, 5tokio7runtime4task>"
        excerpt.functions[poll] = name.encode(), excerpt.functions[poll][1]
    (vtable,) = excerpt.pointers_to(poll)
    excerpt.keep(vtable, 80)
    excerpt.keep_functions([poll, excerpt.word(vtable + 8), *makers(poll), *excerpt.named(others)])
    for function in makers(poll):
        keep_spawn_sites(excerpt, function)
    return Seed(bytes(excerpt), ["tokio", *reach])


def block_on_seed(program):
    """The shortest function that fills the budget for a future, and some that end its runs."""
    excerpt = Excerpt(program)
    loops = excerpt.named("16CachedParkThread8block_on")
    ends = excerpt.named("16CachedParkThread4park|drop_in_place.*EnterRuntimeGuard|10rust_panic$")
    codes = {at: excerpt.read(at, excerpt.functions[at][1]) for at in loops}
    filling = [at for at in loops if b"\x01\x80" in codes[at]]
    excerpt.keep_functions([min(filling, key=lambda at: len(codes[at])), *ends])
    return Seed(bytes(excerpt), ["tokio.block_on", "?block_on?"])


def test_tokio(host, toolchains):
    inlined, plain = map(toolchains.tokio_tasks, ["fat LTO, v0", "debug info"])
    wakers = "5waker11wake_by_ref|__rust_panic_cleanup"
    states = "5State[0-9]+transition_to_(running|idle|complete)"
    running = "tokio::runtime::task::state::State::transition_to_running"
    seeds = [
        task_seed(inlined, "6orphan", 2, wakers, ["tokio_tasks::orphan"]),
        task_seed(plain, "", 5, states, [running, "?spawned at src/*.rs:*"]),
        task_seed(plain, "", 5, states, ["?spawned at src/*.rs:*"], BOXED_FUTURE),
        task_seed(plain, "", 1, states, ["a::f<b>::{block#0}"], "Pin<a::f<b>::{block_env#0}>"),
        task_seed(plain, "", 1, states, ["a::{#block#0}"], "a::{#block_env#0}"),
        block_on_seed(plain),
    ]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="hooks")


def nim_seed(program, symbols, reach):
    """`symbols` has the procs to keep, with a new symbol for any that is to pass for another."""
    excerpt = Excerpt(program)
    for proc, symbol in symbols.items():
        function = excerpt.named(f"^{proc}__")[0]
        name, size = excerpt.functions[function]
        excerpt.functions[function] = symbol or name, size
        excerpt.keep_functions([function])
    return Seed(bytes(excerpt), reach)


def test_nim(host, build):
    program = build("dispatched.nim")
    plain = dict.fromkeys(["leaf", "leafNimAsyncContinue", "addCallback", "fail"])
    for_debugger = {proc: f"_ZN10dispatched{len(proc)}{proc}Ev".encode() for proc in plain}
    chronos = {
        "leaf": b"futureContinue__asyncfutures_u1",
        "addCallback": b"internalInitFutureBase__futures_u2",
        "fail": b"finish__asyncfutures_u3",
    }
    seeds = [
        nim_seed(program, plain, ["asyncdispatch", "leaf"]),
        nim_seed(program, for_debugger, ["asyncdispatch", "leaf"]),
        nim_seed(program, chronos, ["chronos"]),
    ]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="hooks")


def asyncio_seed(module):
    """After its name, a static type or a method has its functions, and a spec a list of them."""
    excerpt = Excerpt(module)

    def keep_function_at(place):
        excerpt.keep(place - 8, 16)
        excerpt.keep_functions({excerpt.word(place)} & excerpt.functions.keys())

    def mentions(*names):
        for name in names:
            for text in excerpt.find(name + b"\0"):
                excerpt.keep(text, len(name) + 1)
                yield from excerpt.pointers_to(text)

    for place in mentions(b"task_wakeup"):
        keep_function_at(place + 8)
    for names, offset, number in [
        ([b"_asyncio.Task"], 272, 60),
        ([b"_asyncio.TaskStepMethWrapper", b"TaskStepMethWrapper"], 104, 50),
    ]:
        for place in mentions(*names):
            excerpt.keep(place, 32)
            slot = excerpt.word(place + 24)
            if slot in excerpt.functions or not slot:
                keep_function_at(place + offset)
                continue
            while excerpt.word(slot) != number:
                excerpt.keep(slot, 16)
                slot += 16
            keep_function_at(slot + 8)
    return Seed(bytes(excerpt), ["asyncio"])


@pytest.mark.parametrize("release", ["local", "3.13"])
def test_asyncio(host, toolchains, release):
    if release == "local":
        module = Path(_asyncio.__file__)
    else:
        prefix = toolchains.from_conda(f"python={release}")
        (module,) = prefix.glob(f"lib/python{release}/lib-dynload/_asyncio.*.so")
    seeds = [asyncio_seed(module)]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="hooks", FUZZ_FILE_NAME=module.name)


def loops_seed(python):
    """The type of coroutines has a table of methods, each of which is a name and a function."""
    excerpt = Excerpt(python)
    excerpt.keep_export(b"PyEval_EvalCode")
    excerpt.keep(excerpt.keep_export(b"Py_Version"), 8)
    excerpt.keep(excerpt.keep_export(b"_PyRuntime"), 512)
    slot = excerpt.keep_export(b"PyCoro_Type") + 232
    excerpt.keep(slot, 8)
    for method in (excerpt.word(slot), excerpt.word(slot) + 32):
        excerpt.keep(method, 16)
        excerpt.keep(excerpt.word(method), len("throw") + 1)
        excerpt.keep_functions([excerpt.word(method + 8)])
    return Seed(bytes(excerpt), ["python"])


def test_python_loops(host, toolchains):
    """From 3.13 on, an interpreter tells its own layout."""
    pythons = Path("/usr/bin/python3"), toolchains.from_conda("python=3.13") / "bin" / "python3"
    fuzz(host, "fuzz_binary", [*map(loops_seed, pythons)], RUNS, FUZZ_JOB="hooks")
