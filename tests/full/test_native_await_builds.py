"""The await chains of C++20, Boost and Nim, in other builds than those of the core tests."""

import re

import pytest

from harness import WORKLOADS
from harness.bounds import Between
from harness.coroutines import follow, line_of
from harness.orders import SHARED, chains_of, check_chains, check_cpp, check_reply_times, waits_of

CPP20 = "-std=c++20"


@pytest.mark.parametrize("start", ["-DLAZY", "-DEAGER"])
@pytest.mark.parametrize(
    ("compiler", "level"), [("g++", "-O0"), ("g++", "-Os"), ("clang++", "-O0"), ("clang++", "-O2")]
)
def test_cpp(host, build, compiler, level, start):
    found = follow(host, build("orders.cpp", CPP20, level, start, compiler=compiler))
    check_cpp(found, is_eager=start == "-DEAGER")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_without_lines(host, build, compiler):
    found = follow(host, build("orders.cpp", CPP20, "-g0", compiler=compiler))
    rows = found.summary["awaits"]
    assert ["serve", "handle_order", "query_stock", "read_reply"] in [row["stack"] for row in rows]
    assert [row["stack"] for row in found.of("awaits", "audit")] == [["audit"]]
    assert not any(line for row in rows for line in row["lines"])


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_asio(host, build, compiler):
    found = follow(host, build("orders_asio.cpp", CPP20, compiler=compiler))
    replies = [
        ([level for level in chain.split(" ") if level.endswith(("stock", "each", "reply"))], row)
        for chain, row in chains_of(found, "orders_asio.cpp")
        if chain.endswith(":reply")
    ]
    assert sorted((levels, row["waits"]) for levels, row in replies) == [
        (["handle_order:stock", "query_stock:each", "read_reply:reply"], 2),
        (["read_reply:reply"], 1),
    ]
    waited, measured = sum(row["wait_ns"] for _, row in replies), found.measured.total("reply")
    assert waited == Between(measured - found["read_reply"]["exec_ns"], measured)


def test_boost_context(host, build):
    found = follow(host, build("fibers.cpp", CPP20, "-DBOOST", "-lboost_context"))
    (sleep,) = (row for row in found.of("awaits", "leaf") if len(row["stack"]) > 1)
    assert (sleep["stack"], sleep["waits"]) == (["leaf", "leaf_body", "sleep_for", "suspend"], 2)
    source = WORKLOADS / "fibers.cpp"
    assert sleep["lines"][1] == f"{source}:{line_of(source, 'sleep_for(50)')}"


def check_nim(found, waits):
    check_chains(waits, SHARED)
    check_reply_times(found, waits, "readReply")
    assert {
        row["reason"] for chain, row in waits.items() if chain.endswith(("reply", "rest", "audit"))
    } == {"timer (sleepAsync)"}


def test_nim_1(host, build):
    """It gives no line to the await of a variable."""
    found = follow(host, build("orders.nim", "--debugger:native"))
    hang = dict(chains_of(found, "orders.nim"))["stuck:stuck hang:?"]
    assert hang["lines"][1] in (None, str(WORKLOADS / "orders.nim"))
    check_nim(found, waits_of(found, "orders.nim") | {"stuck:stuck hang:hang": hang})


def test_nim_2(host, build, toolchains):
    nim = toolchains.from_conda("nim=2", "--no-deps") / "bin" / "nim"
    flags = ["--debugger:native", "--cc:gcc", "--gcc.exe:gcc", "--gcc.linkerexe:gcc"]
    found = follow(host, build("orders.nim", *flags, compiler=nim))
    check_nim(found, waits_of(found, "orders.nim"))


def test_nim_without_lines(host, build):
    found = follow(host, build("orders.nim"))
    assert {tuple(row["stack"]): row["waits"] for row in found.of("awaits", "readReply")} == {
        ("serve", "handleOrder", "queryStock", "readReply"): 4,
        ("serve", "handleOrder", "readReply"): 2,
    }


def test_nim_1_with_orc_gives_no_wrong_line(host, build):
    """There only the switch on a proc's state has a line of the proc's, and no await's."""
    found = follow(host, build("orders.nim", "--debugger:native", "--mm:orc"))
    for chain, _ in chains_of(found, "orders.nim"):
        assert any(re.fullmatch(chain.lower().replace("?", r"\w+"), each) for each in SHARED), chain
    assert sum(row["waits"] for row in found.of("awaits", "readReply")) == 6
