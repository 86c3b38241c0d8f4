"""Brief, seeded runs of the fuzzers for what we read as root."""

import struct

import pytest

from harness.excerpts import Excerpt
from harness.fuzzing import Seed, fuzz
from harness.machines import words

SMALL = ["-Wl,-z,noseparate-code", "-Wl,-z,max-page-size=64", "-Wl,-z,norelro"]
LIBRARY = ["-shared", "-fPIC"]
NO_EH_FRAME = "-fno-asynchronous-unwind-tables"
RUNS = 2_000


@pytest.fixture
def seed(build):
    return lambda reach, *workload: Seed(build(*workload, *SMALL).read_bytes(), reach)


def with_mini_debug_info(host, build):
    full, bare = (build("plugin.c", *LIBRARY, *flags, *SMALL) for flags in ([], ["-s"]))
    add = f"objcopy --add-section .gnu_debugdata=mini.xz {words(bare)} mini"
    assert host.shell(f"xz -0 <{words(full)} >mini.xz && {add}").returncode == 0
    return Seed((host.directory / "mini").read_bytes(), [".gnu_debugdata"])


def test_frames(host, build, seed):
    seeds = [
        seed([".eh_frame", "lines"], "plugin.c", *LIBRARY),
        seed(["rules", "names"], "plugin.c", "-shared", "-g0", NO_EH_FRAME),
        seed([".debug_frame", "inlined calls"], "shapes.c", NO_EH_FRAME, "-gz"),
        seed(["names", "lines"], "partly_inlined.cpp"),
        seed(["labels"], "labelled.c", "-g0", "-s"),
        seed(["labels"], "labelled.c", "-DPOLAR=1", *LIBRARY, "-g0"),
        with_mini_debug_info(host, build),
    ]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="frames")


def test_calls(host, seed):
    seeds = [
        seed(["calls", "parameters"], "plugin.c", *LIBRARY),
        seed(["parameters"], "calls.c", "-DPROFBPF_DISABLE", "-fno-var-tracking-assignments"),
        seed(["calls"], "shapes.c", "-g0"),
        seed(["calls"], "clones.c", "-g0"),
        seed(["zones"], "zones.c", "-g0"),
    ]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="calls")


def test_hooks(host, build, seed):
    awaits = Excerpt(build("awaits.cpp", "-std=c++20", "-g0", *SMALL))
    awaits.keep_functions(awaits.named("^_Z7failing"))
    for name in (".plt", ".rela.plt", ".dynsym", ".dynstr"):
        awaits.keep_section(name, awaits.contents(name))
    seeds = [
        Seed(bytes(awaits), ["c++20", "failing"]),
        seed(["heap", "pool_alloc"], "blocks.c", "-D_GNU_SOURCE", "-g0"),
        seed(["profbpf.h"], "marked.c", "-g0"),
    ]
    fuzz(host, "fuzz_binary", seeds, RUNS, FUZZ_JOB="hooks")


def test_text_from_proc(host):
    texts = {
        "mapping": "1000-2000 r-xp 00001000 fe:00 42   /bin/größe\n",
        "symbols": "1000 T _stext\n2000 T _etext\n3000 t f\t[m]\nm 9 0 - L 0x3000\n",
        "setting": "[a] # b\n --max_size = 'e' ; f\ncalls: h \\\n i\ncoro",
        "cpus": "0-3,8",
        "cgroup": "1 2 0:3 /a /b\\040c rw - cgroup cgroup rw,cpu\n2:cpu:/a/b.service\n0::/",
        "pid": '{"pid": 1, "list": [{"id": "a"}]}',
    }
    seeds = [Seed(text.encode(), [reach]) for reach, text in texts.items()]
    fuzz(host, "fuzz_proc_text", seeds, 10_000)


def test_labels(host):
    # Each word is a small number, and so the address of some other.
    memories = [
        struct.pack("<128Q", *((32 + step * i) % 512 for i in range(128)))
        for step in (8, 24, 40, 56)
    ]
    otel = struct.pack("<8xQ24xBBH", 16, 1, 0, 7) + b"\0\1a\1\2bc"
    keys = (
        b"\x12\x26\x0a\x1athreadlocal.schema_version\x12\x08\x0a\x06tls_v1"
        b"\x12\x28\x0a\x1dthreadlocal.attribute_key_map\x12\x07\x2a\x05\x0a\x03\x0a\x01k"
    )
    seeds = [Seed(memory, ["labels"]) for memory in memories]
    seeds += [Seed(otel, ["context"]), Seed(keys, ["keys"])]
    fuzz(host, "fuzz_labels", seeds, 5_000)
