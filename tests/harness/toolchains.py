"""Compilers and interpreters that Debian does not have."""

import os
import re
import shutil
import subprocess

from harness import WORKLOADS

GO_FROM_CONDA = ["1.20", "1.21", "1.22", "1.23", "1.24", "1.25"]
GO_RELEASES = ["1.19", *GO_FROM_CONDA, "local", "go1.27.3"]
STRIPPED = "-ldflags=-s -w"
TOKIO_BUILDS = {
    "debug info": {"CARGO_PROFILE_RELEASE_DEBUG": "true"},
    "fat LTO, v0": {
        "CARGO_PROFILE_RELEASE_LTO": "fat",
        "RUSTFLAGS": "-Csymbol-mangling-version=v0",
    },
}


class Toolchains:
    def __init__(self, home, build):
        self.home, self.build = home, build

    def from_conda(self, package, *options):
        """The directory that holds it."""
        prefix = self.home / re.sub(r"[=*]", "-", package)
        if not prefix.exists():
            assert shutil.which("micromamba"), f"this needs micromamba, to get {package}"
            wanted = ["--override-channels", "-c", "conda-forge", *options, package]
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, *wanted], check=True)
        return prefix

    def build_with_go(self, release, workload, *flags):
        """The release is Debian's, conda-forge's, or comes through Go's own proxy."""
        env, go = {"GOROOT": "", "CC": "gcc", "CGO_ENABLED": "1"}, "go"
        if release == "1.19":
            go = "/usr/lib/go-1.19/bin/go"
        elif release in GO_FROM_CONDA:
            go = self.from_conda(f"go={release}", "--no-deps") / "go" / "bin" / "go"
        else:
            env["GOTOOLCHAIN"] = release
        return self.build(workload, *flags, compiler=go, env=env)

    def tokio_tasks(self, kind):
        """Cargo builds each of TOKIO_BUILDS only once in its directory."""
        return build_tokio_tasks(self.home / re.sub(r"\W", "-", kind), TOKIO_BUILDS[kind])


def build_tokio_tasks(target, settings):
    command = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", target]
    subprocess.run(command, check=True, cwd=WORKLOADS / "tokio_tasks", env=os.environ | settings)
    return target / "release" / "tokio_tasks"
