"""Brief, seeded runs of the fuzzers for what we read as root."""

import _asyncio
import shutil
import struct

import pytest

from harness import WORKLOADS
from harness.fuzzing import fuzz
from harness.machines import words
from harness.toolchains import STRIPPED

SMALL = ["-Wl,-z,noseparate-code", "-Wl,-z,max-page-size=64", "-Wl,-z,norelro"]


def test_binaries(host, build):
    seeds = [
        build("plugin.c", "-shared", "-fPIC", *SMALL),
        build("plugin.c", "-shared", "-g0", "-fno-asynchronous-unwind-tables", *SMALL),
        build("shapes.c", "-fno-asynchronous-unwind-tables", "-gz", *SMALL),
        build("shapes.c", "-g0", *SMALL),
        build("labelled.c", "-g0", "-s", *SMALL),
        build("labelled.c", "-DPOLAR=1", "-shared", "-fPIC", "-g0", *SMALL),
        build("zones.c", "-g0", *SMALL),
        build("calls.c", "-DPROFBPF_DISABLE", "-fno-var-tracking-assignments", *SMALL),
        build("awaits.cpp", "-std=c++20", "-g0", *SMALL),
        build("blocks.c", "-D_GNU_SOURCE", "-g0", *SMALL),
        build("marked.c", "-g0", *SMALL),
        build("tiny_go.c", "-g0", "-nostdlib", "-static", *SMALL),
    ]
    corpus = host.directory / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        shutil.copy(seed, corpus / str(number))
    add_mini_debug_info = "objcopy --add-section .gnu_debugdata=mini.xz corpus/1 corpus/mini"
    assert host.shell(f"xz <{words(seeds[0])} >mini.xz && {add_mini_debug_info}").returncode == 0
    fuzz(host, "fuzz_binary", 800)


def nim_program(host):
    nim = f"nim c -d:release --hints:off --nimcache:cache -o:program {WORKLOADS}/dispatched.nim"
    assert host.shell(nim).returncode == 0
    return host.directory / "program"


RUNTIMES = {
    "go": lambda host, tools: tools.build_with_go("local", "golabels", STRIPPED),
    "tokio": lambda host, tools: tools.tokio_tasks("fat LTO, v0"),
    "nim": lambda host, tools: nim_program(host),
    "asyncio": lambda host, tools: _asyncio.__file__,
}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_binaries_of_runtimes(host, toolchains, runtime):
    """What is planned for a runtime is reached only by a real one, which is slow to read."""
    (host.directory / "corpus").mkdir()
    seed = shutil.copy(RUNTIMES[runtime](host, toolchains), host.directory / "corpus" / "seed")
    fuzz(host, "fuzz_binary", 20, f"-max_len={seed.stat().st_size}")


def test_text_from_proc(host):
    corpus = host.directory / "corpus"
    corpus.mkdir()
    (corpus / "maps").write_text("1000-2000 r-xp 00001000 fe:00 42   /bin/größe\n")
    (corpus / "symbols").write_text(
        "1000 T _stext\n2000 T _etext\n3000 t f\t[m]\nm 9 0 - L 0x3000\n"
    )
    (corpus / "settings").write_text("[a] # b\n --c_d = 'e' ; f\ng: h \\\n i\nj")
    (corpus / "cpus").write_text("0-3,8")
    (corpus / "cgroups").write_text(
        "1 2 0:3 /a /b\\040c rw - cgroup cgroup rw,cpu\n2:cpu:/a/b.service\n0::/"
    )
    (corpus / "state").write_text('{"pid": 1, "list": [{"id": "a"}]}')
    fuzz(host, "fuzz_proc_text", 20_000)


def test_labels(host):
    corpus = host.directory / "corpus"
    corpus.mkdir()
    # Each word is a small number, and so the address of some other.
    for step in (8, 24, 40, 56):
        words_ = [(32 + step * i) % 512 for i in range(128)]
        (corpus / str(step)).write_bytes(struct.pack("<128Q", *words_))
    (corpus / "otel").write_bytes(struct.pack("<Q24xBBH", 8, 1, 0, 7) + b"\0\1a\1\2bc")
    (corpus / "keys").write_bytes(
        b"\x12\x26\x0a\x1athreadlocal.schema_version\x12\x08\x0a\x06tls_v1"
        b"\x12\x28\x0a\x1dthreadlocal.attribute_key_map\x12\x07\x2a\x05\x0a\x03\x0a\x01k"
    )
    fuzz(host, "fuzz_labels", 10_000)
