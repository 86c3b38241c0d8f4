"""A pytest plugin. A test runs once more if the emulator's own fault has cut it short, and for no
other reason."""

import pytest
from _pytest.runner import runtestprotocol

from harness.guests import EmulatorError


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    report.is_emulator_s_fault = bool(call.excinfo and call.excinfo.errisinstance(EmulatorError))


def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    # What failed before the emulator did has failed.
    first_failure = next((report for report in reports if report.failed), None)
    if first_failure and first_failure.is_emulator_s_fault:
        item.warn(pytest.PytestWarning("run again, as the emulator has failed"))
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
