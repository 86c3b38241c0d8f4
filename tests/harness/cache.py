"""What is slow to make is made once, for all tests, workers and runs."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "profbpf-tests"
KEPT_SECONDS = 7 * 24 * 3600


def contents_of(*paths):
    """For a key. A directory stands for all files in it."""
    files = [file for path in paths for file in sorted([path, *path.rglob("*")]) if file.is_file()]
    return [(str(file), hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]


def version_of(program):
    """For a key."""
    path = shutil.which(program)
    assert path, f"this needs {program}"
    return os.path.realpath(path), os.stat(path).st_mtime


@contextlib.contextmanager
def locked(path):
    """The file, open for appending, once no other process has it so."""
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def made_once(key, make):
    """The directory that make(directory) has filled. The key holds all that this depends on."""
    directory = CACHE / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    with locked(directory.with_suffix(".state")) as state:
        if not os.fstat(state.fileno()).st_size or not directory.exists():
            state.truncate(0)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            state.write("made\n")
        os.utime(state.fileno())
    return directory


def drop_unused():
    for state in CACHE.glob("*.state"):
        if state.stat().st_mtime < time.time() - KEPT_SECONDS:
            state.unlink(missing_ok=True)
            shutil.rmtree(state.with_suffix(""), ignore_errors=True)
