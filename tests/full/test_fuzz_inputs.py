"""Brief runs of the fuzzers of files, each from a corpus of valid ones."""

import gzip
import struct

import pytest

from harness.fuzzing import Seed, fuzz
from harness.recordings import BATCH_HEADER, VERSION_1, Recording, unpack
from harness.reports import pprof, report, varint


def unsealed(path):
    data, batches = path.read_bytes(), b""
    for batch in Recording(path).batches:
        unpacked = unpack(data[batch.start + BATCH_HEADER.size : batch.end])
        starts_segment = unpacked[0] == 0
        batches += bytes([starts_segment]) + varint(batch.event_count)
        batches += varint(len(unpacked)) + unpacked
    return batches


def recording_seeds(host):
    return [VERSION_1.read_bytes(), *map(unsealed, sorted(VERSION_1.parent.glob("*.pbpf")))]


def folded_seeds(host):
    text = "# a comment\r\nmain;café 🔥_[i];read_[k] 10\nmain\t0.25\n 1e3\n"
    return [text.encode(), text.encode("utf-16"), gzip.compress(text.encode())]


def pprof_seeds(host):
    report(host, VERSION_1, "-o", "ours.pb.gz")
    ours = (host.directory / "ours.pb.gz").read_bytes()
    return [ours, gzip.decompress(ours), pprof([("a;b", [2], {"k": 5})], ["cpu/seconds"])]


def jit_seeds(host):
    lines = b"1000 20 JS:*get size /a b/c.js:1:2\n0x1010 8 int a.B.c(int)\r\n"
    load = struct.pack("<IIQ8x4Q", 0, 60, 1, 0x1000, 0x1000, 8, 0) + b"one\0"
    move = struct.pack("<IIQ8x5Q", 1, 64, 1, 0, 0x1000, 0x2000, 8, 0)
    return [lines, load + move]


def python_seeds(host):
    """A position, a version and a first line; then a string, which is the line table too."""

    def code(minor, header_size):
        name = struct.pack("<16xQ8xB", 4, 0x64).ljust(header_size, b"\0") + b"main"
        return struct.pack("<BBBI", 2, minor - 9, 0, 1) + name.ljust(600, b"\0")

    return [code(9, 48), code(10, 48), code(11, 48), code(13, 40)]


# What makes each reader's seeds, and what it must make of them.
READERS = {
    "recording": (recording_seeds, "stacks"),
    "folded": (folded_seeds, "stacks"),
    "pprof": (pprof_seeds, "stacks"),
    "jit": (jit_seeds, "code"),
    "python": (python_seeds, "frame"),
}


@pytest.mark.parametrize("name", READERS)
def test_no_input_breaks_a_reader(host, name):
    make_seeds, reach = READERS[name]
    seeds = [Seed(data, [reach]) for data in make_seeds(host)]
    fuzz(host, f"fuzz_{name}", seeds, 2_000 if name == "recording" else 5_000, "-max_len=4096")
