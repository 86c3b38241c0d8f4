"""--calls, for functions that are not one piece of code in a file."""

import pytest

from harness.bounds import Between
from harness.calls import calls_of, trace
from harness.snakes import PYTHON

CLONE_BUILDS = {
    "gcc": ("gcc",),
    "fixed addresses": ("gcc", "-fno-pie", "-no-pie"),
    "clang": ("clang",),
    "C++": ("g++",),
}


@pytest.mark.parametrize("kind", CLONE_BUILDS)
def test_the_variants_of_a_function_count_as_one(host, build, kind):
    compiler, *flags = CLONE_BUILDS[kind]
    program = build("clones.c", *flags, compiler=compiler)
    traced = trace(host, *calls_of("cloned", "picked", "delegated"), "--", program)
    traced.assert_counts({"cloned": 100, "picked": 100, "delegated": 100})
    assert traced["cloned"]["total_ns"] == Between(1, host.measured().total("cloned"))


def test_variants_in_a_table_are_refused(host, build):
    listed = host.profbpf(*calls_of("tabled", "cloned"), "--list", "--", build("clones.c"))
    assert "the loader picks its code" in listed.stdout


def test_a_python_function_gets_the_true_reason(host):
    script = "def churn(): pass\nchurn()"
    refused = host.profbpf("--calls", "churn", "-o", "run.pbpf", "--", PYTHON, "-c", script)
    assert refused.returncode == 1 and "inlined" not in refused.stderr
    assert "Python functions cannot be probed" in refused.stderr and "--off-cpu" in refused.stderr


@pytest.mark.parametrize("flags", [(), ("-flto",)], ids=["plain", "LTO"])
def test_a_function_that_is_also_inlined_has_a_lower_bound(host, build, flags):
    program = build("partly_inlined.cpp", *flags)
    traced = trace(host, "--calls", "*::step", "--", program)
    assert traced.column("calls") == {"(anonymous namespace)::Parser::step": 1}
    assert traced.run["lost"]["inlined_calls"] == 1 and "calls" in traced.run["lower_bounds"]
    trace(host, "--calls", "twice", "--", program).assert_counts({"twice": 1})


def test_a_go_function_that_is_also_inlined(host, build):
    traced = trace(host, "--calls", "main.doubled", "--", build("gocalls"), 1)
    assert traced["main.doubled"]["calls"] == 1 and traced.run["lost"] == {"inlined_calls": 1}
