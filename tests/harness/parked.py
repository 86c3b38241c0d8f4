"""What workloads/parked.py comes to, in every release of CPython."""

from collections import Counter

from harness import WORKLOADS
from harness.awaits import place

PARKED = WORKLOADS / "parked.py"
SLEEP = "timer (sleep)"
# Each task's own frames, and what it waits on.
CHAINS = {
    ("handle_order", "query_stock", "read_reply"): SLEEP,
    ("on_queue",): "channel (Queue.get)",
    ("on_lock",): "lock (Lock)",
    ("on_event",): "event (Event)",
    ("on_future",): "future",
    ("on_stream",): "socket (read)",
    ("on_socket",): "socket (read)",
    ("on_thread",): "thread (executor)",
    ("on_task",): "task",
    ("on_gather",): "task (gather)",
    ("on_group",): "task (TaskGroup)",
    ("on_wait",): "task (wait)",
    ("on_wait_for",): "task",
    ("on_shield",): "task (shield)",
    ("in_group",): SLEEP,
    ("on_generator", "rows"): SLEEP,
    ("on_anext", "rows"): SLEEP,
    ("on_close", "tidy"): SLEEP,
    ("on_wrapper", "Wrapper.__await__", "Wrapper.inner", "legacy", "child"): SLEEP,
    ("deep",) * 61 + ("child",): SLEEP,
    ("elsewhere", "child"): SLEEP,
}
# By a child's name: its awaiter, and how many there are.
CHILDREN = {
    "of task": ("on_task", 1),
    "of gather": ("on_gather", 2),
    "of group": ("on_group", 1),
    "of wait": ("on_wait", 2),
    "of wait_for": ("on_wait_for", 1),
    "of shield": ("on_shield", 1),
    "beside group": (None, 1),
    "not started": (None, 1),
}


def own_frames(row):
    frames = zip(row["stack"], row["lines"], strict=True)
    return [(name, line) for name, line in frames if (line or "").startswith(f"{PARKED}:")]


def check_chains(rows):
    """Of a dump's tasks, or of awaits. In 3.11, wait_for() stands between a task and its child."""
    for chain, reason in CHAINS.items():
        frames = [(name, place(PARKED, f"# in {name.split('.')[-1]}")) for name in chain]
        found = {
            row["reason"].replace(" (wait_for)", "") for row in rows if own_frames(row) == frames
        }
        assert found - {"ready"} == {reason}, (chain, rows)


def check_dump(dump, crowd):
    assert sum(row["count"] for row in dump.tasks) == dump.run["tasks"] == int(dump.fact[0]), dump
    assert dump.run["lost"] == {} and {row["runtime"] for row in dump.tasks} == {"asyncio"}, dump
    check_chains(dump.tasks)
    assert dump.task_in("handle_order")["count"] == crowd
    assert dump.task_in("blocker")["reason"] == "blocks its thread (clock_nanosleep)"
    named = {row["labels"]["task"]: row for row in dump.tasks if row["labels"]}
    awaiters = {
        name: ((row["awaited_by"] or [None])[0], row["count"]) for name, row in named.items()
    }
    assert awaiters == CHILDREN, dump
    assert [row["name"] for row in dump.tasks if row["reason"] == "ready"] == ["child"], dump
    assert dump.thread_in("blocker")["name"] == "blocked loop"
    assert {"MainThread", "second loop"} <= {row["name"] for row in dump.threads}, dump


def check_task_wall(folded, crowd):
    """All stay where they are, so each has the same time. A parent gives way to its children."""
    times = Counter()
    for stack, time in folded.items():
        times[stack[0]] += time
        assert not stack[-1].startswith("[task"), stack
    tasks = {name: round(time / times["on_queue"]) for name, time in times.items()}
    others = {"handle_order": crowd, "child": 2, "main": 1, "blocker": 1}
    parents = {parent: count for parent, count in CHILDREN.values() if parent}
    assert tasks == {chain[0]: 1 for chain in CHAINS} | parents | others
