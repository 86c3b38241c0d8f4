"""The public reader, used as docs/reader-library.md says."""

import pytest

from harness import BUILD, ROOT
from harness.machines import words
from harness.recordings import VERSION_1

LIB = BUILD / "lib"
SETTINGS = f"export {words(f'PKG_CONFIG_PATH={LIB}/pkgconfig', f'LD_LIBRARY_PATH={LIB}')};"
SEEKING = """
#include <profbpf/reader.h>
#include <cstdio>

int main(int, char **argv)
{
	profbpf_reader *reader = profbpf_reader_open(argv + 1, 2, nullptr, 0);
	uint64_t start = profbpf_reader_run(reader)->start_time;

	profbpf_reader_seek(reader, start + 53000000000, start + 61000000000);
	while (const profbpf_event *event = profbpf_reader_next(reader))
		if (event->kind == PROFBPF_EVENT_CPU_SAMPLE) {
			const profbpf_frame *leaf = profbpf_reader_frame(reader, event->stack);

			std::printf("%u %s:%u %d\\n", event->file, leaf->module, leaf->line,
				event->stack_is_complete);
		}
	return profbpf_reader_frame(reader, 1000000) || profbpf_reader_label(reader, 1000000, 0);
}
"""


def run(host, script):
    process = host.shell(f"{SETTINGS} {script}")
    assert process.returncode == 0, process.stderr
    return process


def compile_with(host, compiler, source, linking=""):
    flags = f"$(pkg-config {linking} --cflags --libs profbpf-reader)"
    run(host, f"{compiler} -Wall -Wextra -Wpedantic -Werror {words(source)} {flags} -o example")


@pytest.mark.parametrize("compiler, linking", [("cc -std=c99", ""), ("cc -static", "--static")])
def test_the_example_builds_and_prints_the_samples(host, compiler, linking):
    compile_with(host, compiler, ROOT / "docs" / "examples" / "print_samples.c", linking)
    process = run(host, words("./example", VERSION_1))
    assert process.stdout.splitlines()[1:4] == [
        "1.000 s, thread 101, route=/cart: next_token < parse < handle < main",
        "2.000 s, thread 102, route=/search, user=zoë: walk < walk < walk < handle < main",
        "3.000 s, thread 200: vfs_read < parse < main",
    ]
    assert process.stderr == "100% read: 42 samples, 3 events lost\n"

    refused = host.shell(f"{SETTINGS} ./example example")
    assert refused.returncode == 1 and "example: not a profbpf recording" in refused.stderr


def test_it_seeks_and_merges_from_cpp(host):
    (host.directory / "seek.cpp").write_text(SEEKING)
    compile_with(host, "g++", "seek.cpp")
    lines = run(host, words("./example", VERSION_1, VERSION_1)).stdout.splitlines()
    assert sorted(lines[:2]) == ["0 [kernel]:0 0", "1 [kernel]:0 0"]
    assert sorted(lines[2:]) == ["0 shop:30 1", "1 shop:30 1"]


def test_it_exports_only_its_own_names_and_needs_little(host):
    for options, name in (("-D", "libprofbpf-reader.so"), ("-g", "libprofbpf-reader.a")):
        symbols = run(host, words("nm", options, "--defined-only", "-j", LIB / name)).stdout.split()
        names = [symbol for symbol in symbols if not symbol.endswith(":")]
        assert names and all(symbol.startswith("profbpf_") for symbol in names)
    needed = run(host, words("ldd", LIB / "libprofbpf-reader.so")).stdout
    assert "libzstd" in needed and "libbpf" not in needed and "libdw" not in needed
