"""Names come from wherever a build keeps them, and are never guessed."""

import gzip
import http.server
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from harness import WORKLOADS
from harness.reports import PPROF

INLINED = ["main", "inlined", "outer_inline_[i]", "inner_inline_[i]", "leaf"]


def output_of(*command):
    return subprocess.check_output([str(word) for word in command], text=True)


def build_id(program):
    return re.search(r"Build ID: (\w+)", output_of("readelf", "-n", program))[1]


def split_off_debug_file(program, directory):
    """A stripped copy of the program, and its debug file."""
    stripped, debug = directory / "shapes", directory / "shapes.debug"
    output_of("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    output_of("strip", program, "-o", stripped)
    return stripped, debug


def record_inlined(host, program, *options, **more):
    return host.record(*options, "--", program, "inlined", 0.1, **more)


def assert_fully_named(profile):
    profile.assert_called_by(*INLINED)


def pprof(host, *options):
    assert host.profbpf("report", "run.pbpf", "-o", "run.pb.gz").returncode == 0
    shown = host.shell(f"{PPROF} {' '.join(options)} run.pb.gz")
    assert shown.returncode == 0, shown.stderr
    return shown.stdout


def test_lines_and_inlined_calls(host, build):
    assert_fully_named(record_inlined(host, build("shapes.c")))
    shown = pprof(host, "-traces", "-lines")
    source = WORKLOADS / "shapes.c"
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if marked := re.search(r"/\* line: (\w+)", line):
            assert f"{marked[1]} {source}:{number}" in shown


def test_pprof_reads_the_same_figures(host, build):
    profile = host.record("--", build("split.c"), 0.2)
    shown = pprof(host, "-top", "-unit=ns")
    assert "File: split" in shown and f"Build ID: {build_id(build('split.c'))}" in shown
    for name in ("sixty", "burn"):
        total = re.search(rf"(\d+)ns +\S+% +{name}\n", shown)[1]
        assert int(total) == profile.function(name)["total_ns"]
    assert gzip.decompress((host.directory / "run.pb.gz").read_bytes())


def test_time_in_unnamed_functions_gets_a_note(host, build):
    note = "in functions of shapes that have no names"
    for flags, is_noted in [(["-s"], True), (["-s", "-rdynamic"], False)]:
        shown = host.profbpf("-o", "run.pbpf", "--", build("shapes.c", *flags), "deep", 0.2, 2)
        assert (note in shown.stdout) == is_noted, shown.stdout


def test_a_debug_file_by_build_id(host, build, tmp_path):
    stripped, debug = split_off_debug_file(build("shapes.c"), tmp_path)
    digits = build_id(stripped)
    place = tmp_path / "symbols" / ".build-id" / digits[:2] / f"{digits[2:]}.debug"
    place.parent.mkdir(parents=True)
    debug.rename(place)
    assert record_inlined(host, stripped).count("leaf") == 0
    assert_fully_named(record_inlined(host, stripped, "--debug-dir", "symbols"))


@pytest.mark.parametrize(("flags", "folder"), [((), "."), (("-Wl,--build-id=none",), ".debug")])
def test_a_debug_file_by_link(host, build, tmp_path, flags, folder):
    stripped, debug = split_off_debug_file(build("shapes.c", *flags), tmp_path)
    output_of("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    (tmp_path / folder).mkdir(exist_ok=True)
    debug = debug.rename(tmp_path / folder / debug.name)
    assert_fully_named(record_inlined(host, stripped))

    output_of("objcopy", "--only-keep-debug", build("split.c", *flags), debug)
    profile = record_inlined(host, stripped)
    ours = [row["name"] for row in profile.summary["functions"] if row["module"] == "shapes"]
    assert ours and all(name.startswith("shapes+0x") or name.endswith("@plt") for name in ours)


def test_dwarf_that_dwz_has_shared(host, build, tmp_path):
    first, second = (shutil.copy(build("shapes.c"), tmp_path / name) for name in ("a", "b"))
    assert host.shell("dwz -m shared.debug -M shared.debug a b").returncode == 0
    assert ".gnu_debugaltlink" in output_of("readelf", "-WS", first)
    assert_fully_named(record_inlined(host, Path(first)))

    # Opening a pipe would block for ever.
    host.shell("rm shared.debug; mkfifo shared.debug")
    record_inlined(host, Path(second)).assert_called_by("main", "inlined", "leaf")


def test_mini_debug_info(host, build, tmp_path):
    stripped, debug = split_off_debug_file(build("shapes.c"), tmp_path)
    script = f"""objcopy --strip-debug {debug} mini && rm {debug} && xz mini &&
        objcopy --add-section .gnu_debugdata=mini.xz {stripped}"""
    assert host.shell(script).returncode == 0
    record_inlined(host, stripped).assert_called_by("main", "inlined", "leaf")


def test_debuginfod_is_asked_only_on_request(host, build, tmp_path):
    stripped, debug = split_off_debug_file(build("shapes.c"), tmp_path)
    served = tmp_path / "served" / "buildid" / build_id(stripped) / "debuginfo"
    served.parent.mkdir(parents=True)
    debug.rename(served)
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "served")

        def log_message(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = (
            f"DEBUGINFOD_URLS=http://127.0.0.1:{server.server_port} "
            f"DEBUGINFOD_CACHE_PATH={tmp_path}/cache no_proxy=127.0.0.1"
        )
        assert record_inlined(host, stripped, before=settings).count("leaf") == 0
        assert not requests
        assert_fully_named(record_inlined(host, stripped, "--debuginfod", before=settings))
        server.shutdown()


@pytest.mark.core
def test_the_vdso(machine, build):
    profile = machine.record("--", build("shapes.c"), "in_vdso", 0.5)
    rows = [row for row in profile.summary["functions"] if row["module"] == "[vdso]"]
    assert "clock_gettime" in [row["name"].removeprefix("__kernel_") for row in rows]
    assert sum(row["self_ns"] for row in rows) > 0.15 * profile.run["cpu_ns"]
    profile.assert_complete()


def test_hostile_names_stay_text(host, build, tmp_path):
    program = tmp_path / b"a;b\n\x1b[2J\xff".decode(errors="surrogateescape")
    output_of("objcopy", "--redefine-sym", "burn=x;y 1\n\x1b]0;", "-g", build("split.c"), program)
    profile = host.record("--", program, 0.3)
    assert profile.function("x;y 1\n\x1b]0;")["module"] == "a;b\n\x1b[2J\ufffd"
    assert profile.count("sixty", "x:y 1\\x0a\\x1b]0:") > 0
    shown = host.profbpf("--", program, 0.3)
    assert "\x1b" not in shown.stdout + shown.stderr + profile.process.stderr
    assert len(list(tmp_path.glob("profbpf-a_b___2J_-*.pbpf"))) == 1
