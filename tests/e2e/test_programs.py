"""Real programs, as the distribution ships them, and those of other languages."""

from harness import WORKLOADS
from harness.reports import assert_bpf_takes_over
from harness.servers import busy_nginx, busy_redis


def assert_good(host, profile):
    profile.assert_complete(but=0.002)
    assert_bpf_takes_over(host, profile)


def test_redis(host):
    with busy_redis(host) as pid:
        profile = host.record_for(0.6, pid, *host.often)
    assert_good(host, profile)
    assert profile.count("main", "aeMain") == profile.count("main") > 0.9 * profile.samples
    assert profile.count("processCommand", "call") > 0


def test_nginx(host):
    with busy_nginx(host) as pid:
        profile = host.record_for(0.6, pid, *host.often)
    assert_good(host, profile)
    assert profile.count("main", "ngx_master_process_cycle") == profile.run["complete_stacks"]
    assert profile.function("deflate")["module"].startswith("libz.so")


def test_python(host):
    profile = host.record(*host.often, "--", "/usr/bin/python3", WORKLOADS / "interpreted.py", 1)
    assert_good(host, profile)
    assert profile.count("Py_BytesMain") > 0.95 * profile.samples
    assert profile.count("PyEval_EvalCode", "<module>") >= profile.samples_in(1).least
    assert profile.count("fibonacci", "fibonacci")


def test_cpp(host, build):
    profile = host.record(*host.often, "--", build("classes.cpp"), 0.8)
    # Just before it jumps to a handler, libgcc overwrites its saved registers with the handler's.
    landing = sum(
        samples
        for stack, samples in profile.stacks.items()
        if stack[:3] == ("[incomplete]", "shop::serve", "_Unwind_RaiseException")
    )
    profile.assert_complete(explained=landing)
    assert landing < profile.count("_Unwind_RaiseException") / 10
    assert_bpf_takes_over(host, profile)
    assert profile.count("shop::serve", "shop::Cart<int>::sort_items") > 100
    assert profile.count("shop::serve", "shop::reject", "__cxa_throw") > 30
    assert any(n.startswith("std::sort<") and n.endswith("_[i]") for s in profile.stacks for n in s)


def test_rust(host, build):
    profile = host.attach(build("ledger.rs"), [60], *host.often, cpu=1)
    assert_good(host, profile)
    audit = "<ledger::books::Ledger as ledger::books::Audit>::audit"
    assert profile.count("ledger::close_books", audit, "ledger::books::mix_[i]") > 100


def test_go(host, build):
    profile = host.attach(build("goservice", "-ldflags=-s -w"), [60], *host.often, cpu=0.8)
    assert_good(host, profile)
    assert profile.count("main.handle", "main.checksum", "main.mix_[i]") > 20
    # A growing stack is copied on another one, and is still put down to the function that grew it.
    assert profile.count("main.descend", "runtime.morestack", "runtime.newstack") > 0
