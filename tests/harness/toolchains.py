"""Compilers and interpreters that Debian does not have."""

import os
import shutil
import subprocess
import sys

from harness import WORKLOADS
from harness.builds import build_workload
from harness.cache import CACHE, contents_of, locked, made_once, version_of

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


def from_conda(package, *options):
    """The directory that holds it."""

    def install(directory):
        assert shutil.which("micromamba"), f"this needs micromamba, to get {package}"
        wanted = ["--override-channels", "-c", "conda-forge", *options, package]
        # Two at once spoil each other's index.
        with locked(CACHE / "micromamba"):
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", directory / "in", *wanted], check=True
            )

    return made_once(("conda", package, options), install) / "in"


def from_pypi(python, *packages):
    """The interpreter of a virtual environment that has just those, each with its version."""

    def install(directory):
        subprocess.run([python, "-m", "venv", "--without-pip", directory], check=True)
        pip = [sys.executable, "-m", "pip", "--python", directory / "bin" / "python3"]
        subprocess.run([*pip, "install", "-q", "--no-deps", *packages], check=True)

    return made_once(("pypi", version_of(python), packages), install) / "bin" / "python3"


def build_with_go(release, workload, *flags):
    """The release is Debian's, conda-forge's, or comes through Go's own proxy."""
    env, go = {"GOROOT": "", "CC": "gcc", "CGO_ENABLED": "1"}, "go"
    if release == "1.19":
        go = "/usr/lib/go-1.19/bin/go"
    elif release in GO_FROM_CONDA:
        go = from_conda(f"go={release}", "--no-deps") / "go" / "bin" / "go"
    else:
        env["GOTOOLCHAIN"] = release
    return build_workload(workload, *flags, compiler=go, env=env)


def build_crate(name, **settings):
    def make(directory):
        command = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", directory]
        subprocess.run(command, check=True, cwd=WORKLOADS / name, env=os.environ | settings)

    key = version_of("cargo"), settings, contents_of(WORKLOADS / name)
    return made_once(key, make) / "release" / name


def tokio_tasks(kind):
    return build_crate("tokio_tasks", **TOKIO_BUILDS[kind])
