"""Questions about the workloads whose routes take 50%, 30% and 20%."""

import itertools
import re
from collections import Counter

from harness.bounds import assert_shares
from harness.recordings import Recording

SHARES = {"/search": 0.5, "/cart": 0.3, "/login": 0.2}
BY_ROUTE = ("--group-by", "route")
UNREADABLE = "@labels=[unreadable]"
# Whole words: a stack can end in any function of the kernel, such as one that starts "preserve_".
HANDLER = re.compile(r"\bserve_(search|cart|login)\b")


def assert_rarely_unreadable(profile, counts):
    """Like a stack, labels cannot be read while the kernel moves a page of theirs."""
    readable = sum(count for key, count in counts if UNREADABLE not in key)
    assert readable == profile.all_but_rarely(sum(count for _, count in counts)), counts


def label_rows(profile):
    rows = profile.summary["labels"]
    assert_rarely_unreadable(profile, [(row["key"], row["samples"]) for row in rows])
    return [row for row in rows if UNREADABLE not in row["key"]]


def shares_of(profile):
    return {row["key"]: row["share"] for row in label_rows(profile)}


def served_and_labelled(profile):
    """For each stack of a run with BY_ROUTE that serves a request: its route, label and samples."""
    assert_rarely_unreadable(profile, [(stack[0], n) for stack, n in profile.stacks.items()])
    for (group, *frames), count in profile.stacks.items():
        if UNREADABLE not in group and (served := HANDLER.search(";".join(frames))):
            yield f"route=/{served[1]}", group, count


def samples_of(profile):
    return Counter({row["key"]: row["samples"] for row in label_rows(profile)})


def check_served(rows, samples):
    by_route = Counter()
    for route, label, count in rows:
        assert label == route, rows
        by_route[route.removeprefix("route=")] += count
    assert by_route.total() > samples / 2, by_route
    assert_shares(by_route, SHARES)


def check_routes(profile):
    """Each sample in a handler has that handler's label."""
    check_served(list(served_and_labelled(profile)), profile.samples)


def check_routes_of_a_new_program(host):
    """It has no labels until its file has been looked into, and from then on all are right."""
    samples = Recording(host.directory / "run.pbpf").samples
    rows = [
        (f"route=/{served[1]}", f"route={sample['labels'].get('route')}", 1)
        for sample in itertools.dropwhile(lambda sample: "route" not in sample["labels"], samples)
        if (served := HANDLER.search(";".join(frame.name for frame in sample["stack"])))
    ]
    check_served(rows, len(samples))
