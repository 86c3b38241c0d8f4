"""A snapshot's own file, and those that it refers to."""

import re
import shutil
import subprocess
from pathlib import Path

from harness.snapshots import READ, read_afresh, take


def test_it_is_an_elf_core(build, tmp_path):
    (path,) = take(tmp_path, "to=leaf save", build("shapes.c"), "brief_threads", 0, 1)
    listed = subprocess.check_output(["readelf", "-hnW", path], text=True)
    assert "CORE (Core file)" in listed
    assert re.findall(r"NT_\w+", listed) == ["NT_PRSTATUS", "NT_PRSTATUS", "NT_AUXV", "NT_FILE"]


def test_one_that_is_cut_short_is_refused(build, tmp_path):
    path = Path(*take(tmp_path, "to=leaf save", build("shapes.c"), "leaf", 0))
    path.write_bytes(path.read_bytes()[:-1])
    read = subprocess.run([READ, path], capture_output=True, text=True)
    assert read.returncode == 1 and "is not a whole snapshot" in read.stderr


def test_a_program_that_was_replaced_since_gives_no_names(build, tmp_path):
    program = Path(shutil.copy(build("shapes.c"), tmp_path))
    (path,) = take(tmp_path, "to=leaf save", program, "leaf", 0)
    Path(shutil.copy(program, tmp_path / "other")).rename(program)
    sample = read_afresh(path)
    assert sample.names == ["[incomplete]", "[shapes]"]
    assert ["was gone or changed" in note for note in sample.notes] == [True]
