"""A pytest plugin. A test runs once more if the emulator's own fault has cut it short, or if a
measured figure was outside its bounds, as sampling and a shared machine sometimes make it. What
has one right value fails at once."""

import pytest
from _pytest.runner import runtestprotocol

from harness.guests import EmulatorError

APPROXIMATE = type(pytest.approx(0.0)).__base__
MISSED_A_BOUND = pytest.StashKey[bool]()


def pytest_assertrepr_compare(config, op, right):
    """Called for the comparisons of an assertion that has failed, last for the one that did."""
    config.stash[MISSED_A_BOUND] = op in ("<", "<=", ">", ">=") or isinstance(right, APPROXIMATE)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    report.may_be_chance = report.failed and (
        item.config.stash.get(MISSED_A_BOUND, False)
        or (call.excinfo and call.excinfo.errisinstance(EmulatorError))
    )
    item.config.stash[MISSED_A_BOUND] = False


def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if failure := next((report for report in reports if report.may_be_chance), None):
        message = failure.longrepr.reprcrash.message[:300]
        item.warn(pytest.PytestWarning(f"run again, as this may have been chance: {message}"))
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
