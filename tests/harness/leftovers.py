"""What profbpf has in the kernel and in a target, all of which must go when it does."""

import contextlib
import functools
import subprocess
from pathlib import Path

from harness import ROOT

BPFTOOL_WORDS = {"prog_id": "prog", "map_id": "map", "link_id": "link"}


@functools.cache
def bpftool():
    find = [ROOT / "packaging" / "dependencies", "bpftool"]
    return subprocess.check_output(find, text=True).strip()


def bpf_objects_of(pid):
    """Pairs such as ("prog", "17")."""
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            lines = (line.partition(":") for line in path.read_text().splitlines())
            found |= {(BPFTOOL_WORDS[k], v.strip()) for k, _, v in lines if k in BPFTOOL_WORDS}
    return found


def exists(bpf_object):
    kind, number = bpf_object
    show = [bpftool(), kind, "show", "id", number]
    return subprocess.run(show, capture_output=True, check=False).returncode == 0


def altered_files(pid):
    """Those whose code in its memory is not what is on disk, as where a probe has a breakpoint."""
    altered = set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            addresses, access, offset, _, inode, *path = line.split()
            if "x" not in access or inode == "0":
                continue
            start, end = (int(word, 16) for word in addresses.split("-"))
            with open(f"/proc/{pid}/map_files/{start:x}-{end:x}", "rb") as file:
                file.seek(int(offset, 16))
                code = file.read(end - start)
            memory.seek(start)
            if memory.read(len(code)) != code:
                altered.add(path[0])
    return altered
