"""Each release of CPython, as conda-forge builds it."""

import subprocess
from pathlib import Path

import pytest

from harness.snakes import SNAKES, check_fresh_code, check_hops, check_split, check_threads

RELEASES = [f"3.{minor}" for minor in (9, 10, 12, 13, 14, 15)] + ["3.13=*_cp313t", "3.14=*_cp314t"]
LAUNCHER = (
    "int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }"
)


@pytest.mark.parametrize("release", RELEASES)
def test_a_release(host, toolchains, release):
    python = toolchains.from_conda(f"python={release}") / "bin" / "python3"
    for check in (check_split, check_hops, check_threads, check_fresh_code):
        check(host, python.resolve())


def test_a_stripped_libpython(host, toolchains):
    home = toolchains.from_conda("python=3.12")
    subprocess.run(
        ["strip", home / "lib/libpython3.12.so.1.0", "-o", host.directory / "libpython3.12.so.1.0"],
        check=True,
    )
    launcher = host.directory / "bin" / "launcher"
    launcher.parent.mkdir()
    (host.directory / "lib").symlink_to(home / "lib")
    command = [
        "gcc",
        "-xc",
        "-",
        "-o",
        launcher,
        f"-L{home}/lib",
        "-lpython3.12",
        f"-Wl,-rpath,{host.directory}",
    ]
    subprocess.run(command, input=LAUNCHER, text=True, check=True)
    check_split(host, launcher)


def test_a_thread_that_calls_into_another_interpreter(host, toolchains):
    python = toolchains.from_conda("python=3.14") / "bin" / "python3"
    inner = f"import runpy, sys; sys.argv = ['', 'split', '0.5']; runpy.run_path('{SNAKES}')"
    script = f"""from concurrent import interpreters
def outer(): interpreters.create().exec({inner!r})
outer()"""
    profile = host.record("--", python, "-c", script)
    stacks = [stack for stack in profile.stacks.elements() if "sixty" in stack]
    assert len(stacks) > 100 and all(
        stack.index("outer") < stack.index("run_path") for stack in stacks
    )


@pytest.mark.parametrize(("release", "option"), [("3.12", "perf"), ("3.14", "perf_jit")])
def test_perf_trampolines(host, toolchains, release, option):
    """Those of 3.12 keep no frame pointer. They are there before the attach."""
    python = (toolchains.from_conda(f"python={release}") / "bin" / "python3").resolve()
    script = """def leaf(): pass
def spin():
    for _ in range(1000): leaf()
print(flush=True)
while True: spin()"""
    profile = host.attach(python, ["-X", option, "-c", script], *host.often, cpu=0.4)
    pid = profile.summary["processes"][0]["pid"]
    for left in (f"perf-{pid}.map", f"jit-{pid}.dump"):
        Path("/tmp", left).unlink(missing_ok=True)
    assert set(profile.run["incomplete_stacks"]) <= {"python_not_read"}, profile.incomplete()
    assert profile.complete > 0.98 and profile.count("leaf") > 0
    stacks = [stack for stack in profile.stacks if stack[0] == "_start"]
    assert all(stack.count("spin") <= 1 for stack in stacks)
    assert not [name for stack in stacks for name in stack if name.startswith(("py::", "["))]
