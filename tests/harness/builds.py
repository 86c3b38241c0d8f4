"""Builds workloads, each once for each set of flags."""

import os
import subprocess
from pathlib import Path

from harness import WORKLOADS
from harness.architectures import CROSS_FLAGS, DEBIAN_NAME, IS_ARM64

OPTIMIZED = ["-O2", "-g", "-fomit-frame-pointer", "-pthread"]
NO_UNWIND_DATA = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
DEFAULT_COMPILERS = {".c": "gcc", ".cpp": "g++", ".rs": "rustc", "": "go"}


class Builder:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.built = {}

    def __call__(self, source, *flags, compiler=None, env=None):
        """The program made from tests/workloads/SOURCE, which for Go is a directory."""
        path = WORKLOADS / source
        compiler = str(compiler or DEFAULT_COMPILERS[path.suffix])
        key = (source, flags, compiler, str(env))
        if key not in self.built:
            output = self.directory / str(len(self.built)) / path.stem
            output.parent.mkdir(parents=True, exist_ok=True)
            self.compile(path, output, compiler, [str(flag) for flag in flags], env or {})
            self.built[key] = output
        return self.built[key]

    def compile(self, path, output, compiler, flags, env):
        if path.is_dir():
            command = [compiler, "build", "-buildvcs=false", "-o", output, *flags, "."]
        elif path.suffix == ".rs":
            command = [compiler, "--edition=2021", "-O", "-g", path, "-o", output, *flags]
        elif IS_ARM64:
            command = [
                f"aarch64-linux-gnu-{compiler}",
                *OPTIMIZED,
                *CROSS_FLAGS,
                path,
                "-o",
                output,
                *flags,
            ]
        else:
            command = [compiler, *OPTIMIZED, path, "-o", output, *flags]
        go_settings = {"GOTOOLCHAIN": "local", "GOARCH": DEBIAN_NAME}
        if IS_ARM64:
            go_settings["CC"] = "aarch64-linux-gnu-gcc"
        cwd = path if path.is_dir() else self.directory
        subprocess.run(command, check=True, cwd=cwd, env=os.environ | go_settings | env)
