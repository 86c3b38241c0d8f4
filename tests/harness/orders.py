"""What the awaits of the workloads named orders come to. A comment in the source names each."""

import re

from harness import WORKLOADS
from harness.bounds import Between

# For each chain: its waits, and whether they are on another coroutine.
SHARED = {
    "serve:order": (2, True),
    "serve:order handleorder:stock": (2, True),
    "serve:order handleorder:stock querystock:first": (2, True),
    "serve:order handleorder:stock querystock:first readreply:reply": (2, False),
    "serve:order handleorder:stock querystock:second": (2, True),
    "serve:order handleorder:stock querystock:second readreply:reply": (2, False),
    "serve:order handleorder:receipt": (2, True),
    "serve:order handleorder:receipt readreply:reply": (2, False),
    "serve:order handleorder:rest": (2, False),
    "audit:audit": (2, False),
    "stuck:stuck": (1, True),
    "stuck:stuck hang:hang": (1, False),
}
# On a busy machine, an eager one can be done before this await.
HELD = {
    "serve:order handleorder:held": (2, True),
    "serve:order handleorder:held readreply:reply": (2, False),
}
GENERATOR = {
    "consume:next": (3, True),
    "consume:next produce:item": (3, False),
    "consume:digest": (3, False),
}


def named_lines(source):
    lines = (WORKLOADS / source).read_text().splitlines()
    found = ((n, re.search(r"\S\s+(?://|#) (\w+)$", line)) for n, line in enumerate(lines, 1))
    return {f"{WORKLOADS / source}:{n}": name[1] for n, name in found if name}


def chains_of(found, source):
    """The rows of `awaits`, each by its frames: "function:await", with "?" for any other line."""
    names = named_lines(source)
    return [
        (" ".join(f"{frame}:{names.get(line, '?')}" for frame, line in levels), row)
        for row in found.summary["awaits"]
        for levels in [zip(row["stack"], row["lines"], strict=True)]
    ]


def waits_of(found, source):
    """Without the waits to start, and others at lines that have no name."""
    return {
        chain.replace("_", "").lower(): row
        for chain, row in chains_of(found, source)
        if not chain.endswith("?")
    }


def check_chains(waits, expected):
    assert {
        chain: (row["waits"], row["reason"] == "task") for chain, row in waits.items()
    } == expected


def check_reply_times(found, waits, name):
    """What the workload measures around the await is that wait, and a little of two runs."""
    waited = sum(row["wait_ns"] for chain, row in waits.items() if chain.endswith(":reply"))
    measured = found.measured.total("reply")
    assert waited == Between(measured - found[name]["exec_ns"], measured)


def check_cpp(found, is_eager):
    waits = waits_of(found, "orders.cpp")
    check_reply_times(found, waits, "read_reply")
    if is_eager:
        check_chains({chain: row for chain, row in waits.items() if chain in SHARED}, SHARED)
        assert waits.keys() - SHARED.keys() <= {*HELD, "readreply:reply"}
    else:
        check_chains(waits, SHARED | HELD | GENERATOR)
