"""Builds workloads, each once for each set of flags."""

import os
import subprocess

from harness import ROOT, WORKLOADS
from harness.architectures import CROSS_FLAGS, DEBIAN_NAME, IS_ARM64
from harness.cache import contents_of, made_once, version_of

OPTIMIZED = ["-O2", "-g", "-fomit-frame-pointer", "-pthread"]
NO_UNWIND_DATA = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
DEFAULT_COMPILERS = {".c": "gcc", ".cpp": "g++", ".rs": "rustc", ".nim": "nim", "": "go"}
HEADERS = [ROOT / "include" / "profbpf.h", *sorted(WORKLOADS.glob("*.h"))]
# Collecting less often saves Go's compiler a quarter of its time.
GO_SETTINGS = {"GOGC": "800", "GOTOOLCHAIN": "local", "GOARCH": DEBIAN_NAME} | (
    {"CC": "aarch64-linux-gnu-gcc"} if IS_ARM64 else {}
)


def command_for(path, output, compiler, flags):
    if path.is_dir():
        return [compiler, "build", "-buildvcs=false", "-o", output, *flags, "."]
    if path.suffix == ".rs":
        return [compiler, "--edition=2021", "-O", "-g", path, "-o", output, *flags]
    if path.suffix == ".nim":
        settings = ["-d:release", "--hints:off", "--nimcache:cache", f"-o:{output}"]
        return [compiler, "c", *settings, *flags, path]
    if IS_ARM64:
        compiler, flags = f"aarch64-linux-gnu-{compiler}", [*CROSS_FLAGS, *flags]
    return [compiler, *OPTIMIZED, path, "-o", output, *flags]


def build_workload(source, *flags, compiler=None, env=None):
    """The program made from tests/workloads/SOURCE, which for Go is a directory. It is shared, so
    a test that would change it takes a copy."""
    path = WORKLOADS / source
    compiler = str(compiler or DEFAULT_COMPILERS[path.suffix])
    settings = GO_SETTINGS | (env or {})

    def command(output):
        return [str(word) for word in command_for(path, output, compiler, flags)]

    def make(directory):
        cwd = path if path.is_dir() else directory
        subprocess.run(
            command(directory / path.stem), check=True, cwd=cwd, env=os.environ | settings
        )

    headers = HEADERS if path.suffix in (".c", ".cpp") else []
    key = command(""), version_of(command("")[0]), settings, contents_of(path, *headers)
    return made_once(key, make) / path.stem
