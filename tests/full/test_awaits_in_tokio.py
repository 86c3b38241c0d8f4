"""Await chains of tokio's tasks: in each kind of build, within combinators, and in a server."""

import json
import subprocess
from collections import Counter

import pytest

from harness import WORKLOADS
from harness.awaits import Dump, about_task_time, dump_of, load_on, place
from harness.calls import UNLIMITED
from harness.coroutines import line_of
from harness.fuzzing import Seed, fuzz
from harness.machines import words
from harness.toolchains import build_crate, tokio_tasks
from harness.waiting import wait_until

PARKED = WORKLOADS / "tokio_tasks/src/bin/parked.rs"
SHOP, BRANCHES = (WORKLOADS / "axum_shop/src" / name for name in ("main.rs", "branches.rs"))
FLAVORS = ["single", "multi"]
ALSO = "[also]"
ORDER = ["handle_order", "query_stock", "read_reply"]
SLEEPS, LISTENS = "timer (sleep)", "event (Notify)"
# By task: its reason, its chain, and the text that spawns it if there is only one.
SCENES = {
    "handle_order": (SLEEPS, ORDER, None),
    "consume": ("channel (mpsc)", ["consume"], "spawn(consume"),
    "expect": ("channel (oneshot)", ["expect"], "spawn(expect"),
    "contend": ("lock (Mutex)", ["contend"], "spawn(contend"),
    "listen": (LISTENS, ["listen"], "spawn(listen"),
    "supervise": ("task (JoinHandle)", ["supervise"], "spawn(supervise"),
    "child": (SLEEPS, ["child"], "spawn(child"),
    "offload": ("thread (spawn_blocking)", ["offload"], "spawn(offload"),
    "descend": (LISTENS, [*["descend::{async_block#0}"] * 3, "listen"], None),
    "in_a_box": (SLEEPS, ["in_a_box"], None),
    "bulky": (SLEEPS, ["bulky"], "spawn(bulky"),
    "scenes": (SLEEPS, ["scenes", *ORDER[1:]], None),
}
# By task: its reason, the text of its own await, and the rest of its chain.
COMBINED = {
    "selecting": (LISTENS, "// in selecting", ["right", ALSO, "selecting", "left"]),
    "selecting_by_reference": (SLEEPS, "// the second", ["left"]),
    "joining": (LISTENS, "tokio::join!", ["right", ALSO, "joining", "left"]),
    "try_joining": (LISTENS, "tokio::try_join!", ["fallible", "right"]),
    "timing_out": (LISTENS, "timeout(HOUR", ["right"]),
    "keeping_a_loser": (LISTENS, "// after the race", ["right"]),
    "instrumented": (SLEEPS, ".instrument(", ["left"]),
    "combining": (LISTENS, "future::select(", ["right", ALSO, "combining", "left"]),
    "joining_all": (LISTENS, "future::join_all(", ["right"]),
    "unordered": (SLEEPS, "all.next()", ["left"]),
    "joining_a_set": ("task (JoinSet)", "join_next", []),
    "member": (SLEEPS, "// in member", []),
    "accepting": ("socket (accept)", "listener.accept", []),
}
ROUTES = {
    "axum_shop::render_report": "// blocks",
    "axum_shop::handle_order": "// slow",
    "axum_shop::wait_for_restock": "// hangs",
}


def parked(kind="debug info"):
    return tokio_tasks(kind).with_name("parked")


def plain():
    return build_crate("tokio_tasks", CARGO_PROFILE_RELEASE_OPT_LEVEL="3").with_name("parked")


def short(*names):
    return [name.removeprefix("parked::").removeprefix("axum_shop::branches::") for name in names]


def by_name(dump):
    rows = {short(row["name"])[0]: row for row in dump.tasks}
    assert len(rows) == len(dump.tasks), dump
    return rows


def check_counts(dump):
    counts = Counter()
    for row in dump.tasks:
        counts[row["runtime"]] += row["count"]
    assert counts == {"tokio": int(*dump.fact), "tokio.block_on": 1}, dump
    assert dump.run["lost_events"] == 0, dump


@pytest.mark.parametrize("flavor", FLAVORS)
def test_chains_reasons_and_spawners(host, flavor):
    dump = dump_of(host, parked(), [flavor])
    check_counts(dump)
    rows = by_name(dump)
    found = {name: (r["reason"], short(*r["stack"]), r["spawned_at"]) for name, r in rows.items()}
    assert found == {
        name: (reason, chain, spawn and place(PARKED, spawn))
        for name, (reason, chain, spawn) in SCENES.items()
    }
    for name in ("handle_order", "scenes"):
        assert rows[name]["lines"] == [place(PARKED, f"// {each}") for each in SCENES[name][1]]
    assert rows["handle_order"]["count"] == 5 and not dump.run["notes"]


@pytest.mark.parametrize("flavor", FLAVORS)
def test_several_runtimes_and_a_local_set(host, flavor):
    dump = dump_of(host, parked(), [flavor, "several"])
    check_counts(dump)
    assert {name: (row["count"], row["reason"]) for name, row in by_name(dump).items()} == {
        "local": (2, LISTENS),
        "elsewhere": (1, LISTENS),
        "undriven": (1, "ready"),
        "several::{async_block#0}": (1, LISTENS),
    }


def test_a_crowd(host):
    dump = dump_of(host, parked(), ["multi", 100_000])
    check_counts(dump)
    assert by_name(dump)["handle_order"]["count"] == 100_000


def test_a_chain_that_is_too_deep_is_marked(host):
    row = dump_of(host, parked(), ["multi", "deep"]).task_in("[cut]")
    assert short(*row["stack"]) == ["descend::{async_block#0}"] * 512 + ["[cut]"]
    assert row["reason"] is None


def test_lists_that_change_while_they_are_read(host):
    rows = dump_of(host, parked(), ["multi", "churn"]).tasks
    assert sum(row["count"] for row in rows if row["name"] == "parked::handle_order") == 1000


def test_a_runtime_that_begins_later(host):
    summary = host.attach_held(parked(), ["single", "later"], "--awaits").summary
    assert {row["name"] for row in summary["awaits"]} == {"parked::elsewhere"}


@pytest.mark.parametrize("flavor", FLAVORS)
def test_what_symbols_allow(host, flavor):
    named, nameless = (dump_of(host, each, [flavor]) for each in (parked("fat LTO, v0"), plain()))
    for dump in (named, nameless):
        check_counts(dump)
        assert any("debug = true" in note for note in dump.run["notes"]), dump
        assert all((row["reason"], row["lines"]) == (None, [None]) for row in dump.tasks), dump
    assert {"handle_order", "consume", "in_a_box"} <= by_name(named).keys()
    assert all(row["name"].startswith("[") for row in nameless.tasks), nameless
    assert f"[spawned at src/bin/parked.rs:{line_of(PARKED, 'spawn(expect')}]" in by_name(nameless)


def test_what_is_refused(host):
    newer = host.directory / "newer"
    newer.write_bytes(plain().read_bytes().replace(b"/tokio-1.55.", b"/tokio-1.99."))
    assert host.shell(f"chmod +x newer; strip -o stripped {words(plain())}").returncode == 0
    for program, why in (("./newer", "tokio 1.99."), ("./stripped", "strip = false")):
        dump = dump_of(host, program, ["multi"])
        assert not dump.tasks and any(why in note for note in dump.run["notes"]), dump


def test_combinators(host):
    rows = by_name(dump_of(host, build_crate("axum_shop"), ["branches"]))
    assert rows.pop("axum_shop::main::{async_block#0}")["lines"][-1] == place(BRANCHES, "// right")
    assert {name: (r["reason"], r["lines"][0], short(*r["stack"])) for name, r in rows.items()} == {
        name: (reason, place(BRANCHES, text), [name, *rest])
        for name, (reason, text, rest) in COMBINED.items()
    }


def logical_stacks(host):
    host.profbpf("report", "run.pbpf", "--type", "task_wall", "-o", "wall.folded")
    lines = host.read("wall.folded").splitlines()
    return [short(*line.rsplit(" ", 1)[0].split(";")) for line in lines]


@pytest.mark.parametrize("flavor", FLAVORS)
def test_running_and_parked_time_share_their_frames(host, flavor):
    host.attach(parked(), [flavor, "working"], "--awaits", cpu=0.2)
    stacks = logical_stacks(host)
    assert {tuple(stack[:2]) for stack in stacks if "spin" in stack or "rest" in stack} == {
        (task, part) for task in ("toil", "working") for part in ("compute", "rest")
    }
    assert {stack[0] for stack in stacks} == {"toil", "working"}


def test_a_task_hangs_under_its_awaiter(host):
    host.attach(parked(), ["multi"], "--awaits", "-d", 0.3)
    joined = [stack for stack in logical_stacks(host) if {"supervise", "child"} & set(stack)]
    assert joined == [["supervise", "child", f"[{SLEEPS}]"]]


def test_a_random_part_is_scaled(host):
    summary = host.attach(parked(), ["multi", 10_000], "--awaits", "-d", 0.5).summary
    (row,) = (row for row in summary["awaits"] if row["name"] == "parked::handle_order")
    assert row["wait_ns"] == about_task_time(summary["run"], 10_000 * summary["run"]["duration_ns"])


@pytest.mark.parametrize("flavor", FLAVORS)
def test_each_pause_has_its_chain(host, flavor):
    command = [parked(), flavor, "rounds"]
    summary = host.record("--coro", *UNLIMITED, "--", *command).summary
    waits = {tuple(short(*row["stack"])): row["waits"] for row in summary["awaits"]}
    chains = [("take_turns", "pause", "once_pending"), ("take_turns", "once_pending")]
    # The scheduler of one thread keeps block_on's future where no probe can tell.
    chains += [("rounds", *chain) for chain in chains if flavor == "multi"]
    assert {chain: waits.get(chain) for chain in chains} == dict.fromkeys(chains, 5), waits


@pytest.mark.parametrize("options", [["--awaits"], ["--coro", *UNLIMITED]], ids=" ".join)
def test_each_route_is_named_with_its_line(host, options):
    def all_are_dumped():
        dump = Dump(host.profbpf("dump", server.pid, "--format", "json").stdout)
        seen.update(line for row in dump.tasks + dump.threads for line in row["lines"])
        return all(place(SHOP, text) in seen for text in ROUTES.values())

    seen = set()
    with host.spawn(build_crate("axum_shop"), stdout=subprocess.PIPE) as server:
        port = server.stdout.readline().split()[1]
        with load_on(host, port, "blocks", "slow", "hangs"):
            wait_until(all_are_dumped)
            profile = host.record("-p", server.pid, "-d", 1.5, *options)
    rows = profile.summary["awaits"] + profile.summary.get("stall_causes", [])
    found = {(row["handler"], row["file"], row["line"]) for row in rows}
    wanted = {(name, str(SHOP), line_of(SHOP, text)) for name, text in ROUTES.items()}
    assert wanted <= found, json.dumps(rows)


def test_damaged_types(host, build):
    compiled = build(
        "futures.rs", "--crate-type=lib", "--emit=obj", "-Cpanic=abort", "-Copt-level=1"
    )
    small = "-Wl,-z,noseparate-code,-z,max-page-size=64,-z,norelro"
    assert host.shell(f"gcc -shared -nostdlib {small} {words(compiled)} -o seed").returncode == 0
    reach = ["futures::Shop::order", "futures::descend", "polled", "instance", "pinned", "running"]
    seed = Seed((host.directory / "seed").read_bytes(), [*reach, "select", "slice", "dyn"])
    fuzz(host, "fuzz_binary", [seed], 4_000, FUZZ_JOB="futures")
