"""Questions about the workloads whose routes take 50%, 30% and 20%."""

import re

import pytest

SHARES = {"/search": 0.5, "/cart": 0.3, "/login": 0.2}
BY_ROUTE = ("--group-by", "route", "-F", 1999)
# Whole words: a stack can end in any function of the kernel, such as one that starts "preserve_".
HANDLER = re.compile(r"\bserve_(search|cart|login)\b")


def shares_of(profile):
    return {row["key"]: row["share"] for row in profile.summary["labels"]}


def served_and_labelled(profile):
    """For each stack of a run with BY_ROUTE that serves a request: its route, label and samples."""
    for (group, *frames), count in profile.stacks.items():
        if served := HANDLER.search(";".join(frames)):
            yield f"route=/{served[1]}", group, count


def check_routes(profile, tolerance=0.05):
    rows = list(served_and_labelled(profile))
    served = sum(count for *_, count in rows)
    assert served > 0.5 * profile.samples, profile
    assert not [row for row in rows if row[1] not in (row[0], "(unlabelled)")], rows
    # A program that starts within the run has no labels until its file has been looked into.
    assert sum(count for route, group, count in rows if group == route) > (1 - tolerance) * served
    shares = {route: shares_of(profile)[f"route={route}"] for route in SHARES}
    assert {
        route: share / sum(shares.values()) for route, share in shares.items()
    } == pytest.approx(SHARES, abs=1.5 * tolerance)
