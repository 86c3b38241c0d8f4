"""Names, lines and inlined calls, of C, C++ and Rust."""

import re
import subprocess

import pytest

from harness.snapshots import FOR_EVER, TO_CPU_CLOCK, TO_SETITIMER, changes_in, line_of


def symbols_of(program):
    listed = subprocess.check_output(["nm", program], text=True)
    return {name: int(at, 16) for at, name in re.findall(r"(\w+) [tTW] (\S+)", listed)}


def mangled(program, part):
    (name,) = [name for name in symbols_of(program) if part in name and ".cold" not in name]
    return name


@pytest.mark.parametrize(
    "toolchain", [("gcc",), ("gcc", "-gdwarf-4"), ("gcc", "-gz", "-flto"), ("clang",)], ids=" ".join
)
def test_lines_and_inlined_calls(snapshot, build, toolchain):
    program = build("shapes.c", *toolchain[1:], compiler=toolchain[0])
    sample = snapshot(TO_CPU_CLOCK, program, "inlined", 0)
    marked = ["inlined", "outer_inline", "inner_inline", "leaf"]
    assert sample.since("inlined")[:6] == [
        *("inlined", "outer_inline_[i]", "inner_inline_[i]"),
        *("leaf", "cpu_seconds_[i]", "seconds_on_[i]"),
    ]
    assert sample.lines_in("shapes.c") == [
        ("main", line_of("shapes.c", "shapes[i].run()")),
        *((name, line_of("shapes.c", f"/* line: {name} */")) for name in marked),
    ]
    assert sample.lines_in("workload.h") == [
        ("cpu_seconds", line_of("workload.h", "seconds_on(CLOCK_THREAD_CPUTIME_ID)")),
        ("seconds_on", line_of("workload.h", "clock_gettime(clock")),
    ]


def test_a_stripped_function_is_named_by_where_it_starts(snapshot, build, tmp_path):
    """`leaf` is exported. The functions around it are not, and must not get its name."""
    program, stripped = build("shapes.c", "-rdynamic"), tmp_path / "shapes"
    subprocess.run(["strip", program, "-o", stripped], check=True)
    deep, recurse = (f"shapes+{symbols_of(program)[name]:#x}" for name in ("deep", "recurse"))
    sample = snapshot("to=leaf", stripped, "deep", 0, 2)
    assert sample.since("main") == ["main", deep, recurse, recurse, "leaf"]


def test_the_vdso(snapshots, build):
    """Not to its return: it starts over whenever the clock has ticked meanwhile."""
    actions = f"{TO_CPU_CLOCK} {TO_CPU_CLOCK} to=clock_gettime trace=40"
    samples = snapshots(actions, build("shapes.c"), "in_vdso", FOR_EVER)
    assert {tuple(sample.since("main")[:2]) for sample in samples} == {("main", "in_vdso")}
    modules = [sample.frames[-1]["module"] for sample in samples]
    assert changes_in(modules)[:2] == ["libc.so.6", "[vdso]"]
    assert samples[modules.index("[vdso]")].names[-2:] == ["clock_gettime", "clock_gettime"]


PLT_BUILDS = [
    (),
    ("-Wl,-z,now",),
    ("-fcf-protection", "-Wl,-z,ibtplt"),
    ("-fuse-ld=gold",),
    ("-fuse-ld=lld",),
    ("-fuse-ld=mold",),
]


@pytest.mark.parametrize("flags", PLT_BUILDS, ids=" ".join)
def test_a_stub_of_the_plt(snapshots, build, flags):
    actions = f"{TO_SETITIMER} step=30 trace=3"
    for sample in snapshots(actions, build("shapes.c", *flags), "through_plt", FOR_EVER):
        assert sample.since("main") == ["main", "through_plt", "pthread_testcancel@plt"]


@pytest.mark.parametrize(
    "flags", [*PLT_BUILDS, ("-Wl,--no-ld-generated-unwind-info",)], ids=" ".join
)
def test_every_instruction_from_the_plt_into_the_loader(snapshots, build, flags):
    samples = snapshots("to=leaf trace=30", build("shapes.c", *flags), "leaf", 0, binds_lazily=True)
    assert {tuple(sample.since("main")[:2]) for sample in samples} == {("main", "leaf")}
    assert not any(sample.names.count("leaf") > 1 for sample in samples)
    assert "clock_gettime@plt" in [sample.names[-1] for sample in samples]
    modules = changes_in(sample.frames[-1]["module"] for sample in samples)
    assert modules[:2] == [
        "shapes",
        "libc.so.6" if "-Wl,-z,now" in flags else "ld-linux-x86-64.so.2",
    ]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp(snapshots, build, compiler):
    program = build("classes.cpp", compiler=compiler)
    actions = f"to={mangled(program, '__introsort_loop')} save to=_Unwind_RaiseException save"
    sorting, throwing = snapshots(actions, program, FOR_EVER)
    assert [name.split("<")[0] for name in sorting.since("shop::serve")[:5]] == [
        *("shop::serve", "shop::Cart", "std::sort", "std::__sort", "std::__introsort_loop")
    ]
    method, sort = sorting.since("shop::serve")[1:3]
    assert method == "shop::Cart<int>::sort_items" and sort.endswith("_[i]")
    assert sorting.lines_in("classes.cpp")[-2:] == [
        ("shop::serve", line_of("classes.cpp", "cart.sort_items()")),
        (method, line_of("classes.cpp", "std::sort(")),
    ]
    assert throwing.since("shop::serve") == [
        *("shop::serve", "shop::reject", "__cxa_throw", "_Unwind_RaiseException")
    ]


@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",)], ids=["default", "v0"])
def test_rust(snapshots, build, flags):
    program = build("ledger.rs", *flags)
    samples = snapshots(f"to={mangled(program, '5audit')} trace=30", program, FOR_EVER)
    audit = "<ledger::books::Ledger as ledger::books::Audit>::audit"
    assert samples[0].since("ledger::close_books")[:2] == ["ledger::close_books", audit]
    mixing = next(sample for sample in samples if "wrapping_mul" in sample.names[-1])
    assert mixing.since(audit)[:-1] == [audit, "ledger::books::mix_[i]"]
    assert mixing.lines_in("ledger.rs")[-3:] == [
        ("ledger::close_books", line_of("ledger.rs", "ledger.audit()")),
        (audit, line_of("ledger.rs", "mix(sum")),
        ("ledger::books::mix", line_of("ledger.rs", "wrapping_mul")),
    ]


def callers_of_visit(snapshots, program):
    samples = snapshots("to=visit save " * 18, program)
    return [[name.removesuffix("_[i]") for name in sample.since("main")] for sample in samples]


@pytest.mark.parametrize("flags", [(), ("-flto",), ("-gdwarf-4",)], ids=" ".join)
def test_inlined_local_functions_are_named_as_their_symbols_would_be(snapshots, build, flags):
    apart = callers_of_visit(snapshots, build("local_names.cpp", "-DAPART"))
    assert len({stack[-2] for stack in apart}) == len(apart)
    assert callers_of_visit(snapshots, build("local_names.cpp", *flags)) == apart


@pytest.mark.parametrize(
    "toolchain", [("g++", "-g1"), ("clang++", "-gline-tables-only")], ids=" ".join
)
def test_without_scopes_namesakes_are_told_by_their_places(snapshots, build, toolchain):
    program = build("local_names.cpp", toolchain[1], compiler=toolchain[0])
    names = [stack[-2] for stack in callers_of_visit(snapshots, program)]
    for start, count in [("step (", 3), ("operator() (", 6)]:
        assert len({name for name in names if name.startswith(start)}) == count, names
