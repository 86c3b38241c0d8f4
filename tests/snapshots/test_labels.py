"""The labels of profbpf.h, Polar Signals and OpenTelemetry, wherever their variable lives."""

import subprocess

import pytest

from harness.snapshots import FOR_EVER, TO_CLONE, TO_CPU_CLOCK, changes_in, read_afresh, take

STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", "-D_GNU_SOURCE")
PROGRAMS = [
    ("gcc", "-std=c11", *STRICT),
    ("clang", "-std=c11", *STRICT),
    ("g++", "-std=c++17", *STRICT),
    ("clang++", "-std=c++17", "-Wno-deprecated", *STRICT),
    ("gcc", "-O0", "-no-pie"),
    ("gcc", "-flto", "-fvisibility=hidden", "-ffunction-sections", "-Wl,--gc-sections"),
    ("gcc", "-static", "-DSTATIC"),
    ("gcc", "-static-pie", "-DSTATIC"),
    ("gcc", "-fuse-ld=gold", "-Wl,--gc-sections"),
    ("clang", "-flto", "-fuse-ld=lld", "-Wl,--gc-sections"),
    ("gcc", "-fuse-ld=mold", "-Wl,--gc-sections"),
    ("musl-gcc", "-static", "-DSTATIC"),
]
LIBRARY = ("-shared", "-fPIC")
LIBRARIES = [
    ("gcc",),
    ("gcc", "-fuse-ld=mold", "-Wl,-Bsymbolic"),
    ("musl-gcc",),
    ("gcc", "-DPOLAR=1", "-mtls-dialect=gnu2"),
    ("musl-gcc", "-DPOLAR=1", "-mtls-dialect=gnu2"),
    ("gcc", "-DOTEL"),
    ("gcc", "-DOTEL", "-mtls-dialect=gnu2", "-Wl,-Bsymbolic"),
    ("gcc", "-DOTEL", "-ftls-model=initial-exec"),
]
OTEL_IDS = {"trace_id": "ab" + "00" * 14 + "01", "span_id": "cd" + "00" * 6 + "02"}

# Given no time, work() looks at the clock twice and returns.
IN_NEXT_WORK = f"{TO_CPU_CLOCK} {TO_CPU_CLOCK} save "
EACH_ROUTE = f"to=serve_search save to=serve_cart save to=serve_login save {TO_CPU_CLOCK} save"


def assert_each_route_and_then_none(samples, flags=()):
    ids = OTEL_IDS if "-DOTEL" in flags else {}
    routes = [{"route": route} | ids for route in ("/search", "/cart", "/login")]
    assert [sample.labels for sample in samples] == [*routes, {}]
    assert not [thread for sample in samples for thread in sample.threads[1:] if thread.labels]


@pytest.mark.parametrize("settings", PROGRAMS, ids=lambda settings: " ".join(settings[:3]))
def test_scopes_pools_and_children_in_any_stripped_program(snapshots, build, settings):
    program = build("labels.c", "-s", *settings[1:], compiler=settings[0])
    samples = snapshots(IN_NEXT_WORK * 5, program, "nesting", 0)
    child = {"tenant": "outer", "step": "child"}
    assert [[thread.labels for thread in sample.threads] for sample in samples] == [
        [{"tenant": "inner", "step": "parse"}],
        [{"tenant": "outer"}],
        [child],
        [{"tenant": "inner", "step": "pool"}, child],
        [{}, child],
    ]


def test_no_label_is_torn_at_any_instruction(snapshots, build):
    """A set replaces another by way of none, and then one label is set, changed and removed."""
    samples = snapshots(
        f"{TO_CPU_CLOCK} {TO_CPU_CLOCK} trace=1100", build("labels.c"), "churn", FOR_EVER
    )
    letters = []
    for labels in changes_in(sample.labels for sample in samples):
        assert all(value == value[0] * ord(value[0]) for value in labels.values())
        letters.append("".join(labels.pop(key, "-")[0] for key in ("left", "right", "other")))
        assert not labels
    assert letters[:6] == ["bb-", "---", "aa-", "aaa", "aah", "aa-"]


def test_sizes_and_odd_text(build, tmp_path):
    sample = read_afresh(*take(tmp_path, IN_NEXT_WORK, build("labels.c"), "sizes", 0))
    full = {chr(ord("A") + i) + "k" * 63: "v" * 256 for i in range(14)}
    assert sample.labels == full | {"k" * 64 + "…": "€" * 85 + "…", "odd": "\x1b[2J�|="}
    assert ["some are left out" in note for note in sample.notes] == [True]


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_plug_ins_share_the_program_s_labels(snapshot, build, linker):
    program = build("labels.c", f"-fuse-ld={linker}")
    stripped = build("labelled.c", *LIBRARY, "-s")
    hidden = build("labelled.c", *LIBRARY, "-fvisibility=hidden", "-fuse-ld=lld")
    # The first request takes over 10,000 instructions.
    in_request = f"{TO_CPU_CLOCK} {TO_CPU_CLOCK} step=1000"
    for library in (stripped, hidden):
        sample = snapshot(in_request, program, "plugins", FOR_EVER, library)
        assert sample.labels == {"tenant": "a", "route": "/search"}
    after_another = snapshot(f"{TO_CPU_CLOCK} " * 3, program, "plugins", 0, stripped, hidden)
    assert after_another.labels == {"tenant": "a"}


@pytest.mark.parametrize("loaded", ["at the start", "later"])
@pytest.mark.parametrize("settings", LIBRARIES, ids=" ".join)
def test_a_library_in_a_program_that_knows_nothing_of_labels(snapshots, build, settings, loaded):
    library = build("labelled.c", *LIBRARY, *settings[1:], compiler=settings[0])
    linked = ["-Wl,--no-as-needed", library] if loaded == "at the start" else []
    program = build("loader.c", *linked, compiler=settings[0])
    assert_each_route_and_then_none(snapshots(EACH_ROUTE, program, FOR_EVER, library), settings)


def test_a_thread_of_musl_that_runs_ahead_of_its_creator(snapshots, build):
    """Until pthread_create() returns, the new thread is not in musl's list of threads."""
    library = build("labelled.c", *LIBRARY, compiler="musl-gcc")
    program = build("loader.c", compiler="musl-gcc")
    samples = snapshots(f"{TO_CLONE} step=1 hold {EACH_ROUTE}", program, FOR_EVER, library)
    assert "pthread_create" in samples[-1].threads[1].names
    assert_each_route_and_then_none(samples)


@pytest.mark.parametrize("flags", [("-DPOLAR=1",), ("-DOTEL", "-rdynamic")], ids=" ".join)
def test_other_specifications_in_a_program(snapshots, build, flags):
    samples = snapshots(EACH_ROUTE, build("labelled.c", *flags), FOR_EVER)
    assert_each_route_and_then_none(samples, flags)


def test_profbpf_h_keeps_to_the_abi_of_polar_signals(snapshots, build, tmp_path):
    """Without its note, a program is read as other profilers would read it."""
    program = tmp_path / "without-note"
    original = build("labels.c", "-rdynamic")
    subprocess.run(["objcopy", "-R", ".note.profbpf", original, program], check=True)
    assert_each_route_and_then_none(snapshots(EACH_ROUTE, program, "routes", FOR_EVER))


def test_an_unknown_version_is_refused_by_name(build, tmp_path):
    program = build("labelled.c", "-DPOLAR=2")
    sample = read_afresh(*take(tmp_path, "to=serve_search save", program, FOR_EVER))
    assert sample.labels == {}
    assert ["version 2 of the custom" in note for note in sample.notes] == [True]
