"""The numbers are right: shares, totals, and whose time it is."""

import pytest


@pytest.mark.core
def test_a_known_split_is_found(machine, build):
    profile = machine.attach(build("split.c"), [60], "-d", 2, "-F", 1999)
    for name, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        assert profile.share(name) == pytest.approx(share, abs=0.04)
        assert profile.count("main", name, "burn") > 0.95 * profile.count(name)
    assert profile.complete > 0.99
    assert profile.in_bpf > 0.5
    assert profile.run["lost_events"] == 0
