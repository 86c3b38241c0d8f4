"""Real programs, as the distribution ships them, and those of other languages."""

import pytest

from harness import WORKLOADS
from harness.servers import busy_nginx, busy_redis


def assert_good(profile):
    assert profile.samples > 200
    assert profile.complete >= 0.99, profile
    assert profile.in_bpf > 0.5, profile
    assert profile.run["lost_events"] == 0


def test_redis(host):
    with busy_redis(host) as pid:
        profile = host.record("-p", pid, "-d", 2, "-F", 999)
    assert_good(profile)
    assert profile.count("main", "aeMain") > 0.9 * profile.samples
    assert profile.count("processCommand", "call") > 0


def test_nginx(host):
    with busy_nginx(host) as pid:
        profile = host.record("-p", pid, "-d", 2, "-F", 999)
    assert_good(profile)
    assert profile.count("main", "ngx_master_process_cycle") > 0.9 * profile.samples
    assert profile.function("deflate")["module"].startswith("libz.so")


def test_python(host):
    profile = host.record("--", "/usr/bin/python3", WORKLOADS / "interpreted.py", 2)
    assert_good(profile)
    assert profile.count("Py_BytesMain") > 0.95 * profile.samples
    assert profile.count("PyEval_EvalCode", "<module>") > 0.9 * profile.samples
    assert profile.count("fibonacci", "fibonacci")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp(host, build, compiler):
    profile = host.record("-F", 999, "--", build("classes.cpp", compiler=compiler), 1.5)
    assert_good(profile)
    assert profile.count("shop::serve", "shop::Cart<int>::sort_items") > 100
    assert profile.count("shop::serve", "shop::reject", "__cxa_throw") > 30
    assert any(n.startswith("std::sort<") and n.endswith("_[i]") for s in profile.stacks for n in s)


@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",)])
def test_rust(host, build, flags):
    profile = host.record("-F", 999, "--", build("ledger.rs", *flags), 1.5)
    assert_good(profile)
    audit = "<ledger::books::Ledger as ledger::books::Audit>::audit"
    assert profile.count("ledger::close_books", audit, "ledger::books::mix_[i]") > 100


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=["plain", "stripped"])
def test_go(host, build, flags):
    profile = host.attach(build("goservice", *flags), [60], "-d", 2, "-F", 999)
    assert_good(profile)
    assert profile.count("main.handle", "main.checksum", "main.mix_[i]") > 20
    # A growing stack is copied on another one, and is still put down to the function that grew it.
    assert profile.count("main.descend", "runtime.morestack", "runtime.newstack") > 0


@pytest.mark.parametrize("unwinder", ["bpf", "user"])
def test_cgo(host, build, unwinder):
    profile = host.record("-F", 999, "--unwinder", unwinder, "--", build("gocgo"), 1)
    assert profile.complete > 0.98, profile
    for leaf in ("spin_in_c", "main.workInGo"):
        stacks = [stack for stack in profile.stacks if {leaf, f"{leaf}_[i]"} & set(stack)]
        whole = [stack for stack in stacks if stack[0] != "[incomplete]"]
        assert whole
        for stack in whole:
            assert stack[:4] == ("runtime.goexit", "runtime.main", "main.main", "main.callC")
            assert "work_in_c" in stack
