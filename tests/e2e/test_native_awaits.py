"""The await chains of runtimes that keep no list of their tasks. The full tests have more."""

import json

import pytest

from harness import WORKLOADS
from harness.bounds import Between
from harness.calls import MS
from harness.coroutines import follow, line_of
from harness.machines import HELD
from harness.orders import chains_of, check_cpp, named_lines

CPP20 = "-std=c++20"


def places_of(row):
    lines = [int(line.rsplit(":", 1)[1]) if line else None for line in row["lines"]]
    return list(zip(row["stack"], lines, strict=True))


@pytest.mark.parametrize("flags", [(), ("-DEAGER",)], ids=" ".join)
def test_cpp(host, build, flags):
    found = follow(host, build("orders.cpp", CPP20, *flags))
    check_cpp(found, is_eager=bool(flags))
    assert "awaits" not in found.run["lower_bounds"]


def test_ucontext(host, build):
    found = follow(host, build("fibers.cpp", CPP20))
    source = WORKLOADS / "fibers.cpp"
    (sleep,) = found.of("awaits", "leaf")
    assert places_of(sleep) == [
        ("leaf", line_of(source, "sleep_for(50)")),
        ("sleep_for", line_of(source, "schedule(current, milliseconds)") + 1),
        ("suspend", line_of(source, "swapcontext(&current->own")),
    ]
    assert sleep["waits"] == 2
    assert sleep["wait_ns"] == Between(50 * MS, found["leaf"]["wall_ns"] - found["leaf"]["exec_ns"])
    assert "[incomplete]" not in json.dumps(found.summary["awaits"])


def test_the_macros(host, build):
    found = follow(host, build("marked.c"))
    (leaf,) = found.of("awaits", "leaf")
    paused = line_of(WORKLOADS / "marked.c", "PAUSED(LEAF)")
    assert (places_of(leaf), leaf["waits"]) == ([("leaf", None), ("play_parent", paused)], 2)
    asleep = found["leaf"]["wall_ns"] - found["leaf"]["exec_ns"] - found["leaf"]["wake_delay_ns"]
    assert leaf["wait_ns"] == Between(90 * MS, asleep)


def test_the_macros_on_a_stack_of_their_own(host, build):
    chains = chains_of(follow(host, build("marked_fiber.c")), "marked_fiber.c")
    assert {chain: row["waits"] for chain, row in chains if row["name"] == "order"} == {
        f"order:? handle_order:reply read_reply:{part} yield:pauses": 1
        for part in ("header", "body")
    }


def test_a_dump_has_what_hangs_and_its_spawner(host, build):
    with host.spawn(build("orders.cpp", CPP20, "-DEAGER"), "leaking", **HELD) as target:
        target.stdout.readline()
        done = host.profbpf("dump", "--coro", "-d", 0.3, "--format", "json", "-p", target.pid)
    tasks, names = json.loads(done.stdout)["tasks"], named_lines("orders.cpp")
    hung = max((task for task in tasks if task["name"] == "hang"), key=lambda task: task["count"])
    assert hung["stack"] == ["stuck", "hang"], tasks
    assert [names[line] for line in hung["lines"]] == ["stuck", "hang"]
    stuck = max((task for task in tasks if task["name"] == "stuck"), key=lambda task: task["count"])
    assert (stuck["reason"], names[stuck["spawned_at"]]) == ("task", "leaks"), tasks
