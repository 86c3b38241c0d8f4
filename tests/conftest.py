import contextlib
import functools

import pytest

from harness import BUILD, PROFBPF
from harness.builds import Builder
from harness.containers import sandbox_on
from harness.guests import Guest, fetch_kernel
from harness.machines import Host
from harness.toolchains import Toolchains


def pytest_addoption(parser):
    parser.addoption(
        "--kernels",
        type=lambda text: text.split(","),
        help="run `machine` in QEMU, on these of Debian's kernels",
    )
    parser.addoption("--sanitized", action="store_true", help="test the build with ASan and UBSan")


def pytest_generate_tests(metafunc):
    kernels = metafunc.config.getoption("kernels")
    if kernels and "kernel" in metafunc.fixturenames:
        metafunc.parametrize("kernel", kernels, scope="session")


def pytest_collection_modifyitems(config, items):
    """QEMU is slow, so what does not depend on the kernel's version runs on the newest alone."""
    older = (config.getoption("kernels") or [])[:-1]
    items[:] = [
        item
        for item in items
        if not (older and item.get_closest_marker("any_kernel"))
        or item.callspec.params["kernel"] not in older
    ]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """A test that cannot run here has not passed."""
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("workloads"))


@pytest.fixture(scope="session")
def toolchains(tmp_path_factory, build):
    return Toolchains(tmp_path_factory.mktemp("toolchains"), build)


@pytest.fixture
def host(tmp_path, pytestconfig):
    sanitized = pytestconfig.getoption("sanitized")
    return Host(tmp_path, BUILD / "checked" / "profbpf" if sanitized else PROFBPF)


@pytest.fixture
def sandbox(host):
    with sandbox_on(host) as started:
        yield started


@pytest.fixture(scope="session")
def kernel():
    """None for this machine's own."""


@pytest.fixture(scope="session")
def boot(tmp_path_factory):
    """Starts a guest, which the caller closes."""

    @functools.cache
    def image_of(series):
        return fetch_kernel(series, tmp_path_factory.mktemp("kernel"))

    return lambda series, *options: Guest(
        image_of(series), tmp_path_factory.mktemp("guest"), *options
    )


@pytest.fixture(scope="session")
def guest(kernel, boot):
    if not kernel:
        yield None
        return
    # One of the kernels preempts wherever it can, which is what finds races on per-CPU data.
    with contextlib.closing(boot(kernel, "preempt=full" if kernel == "6.12" else "")) as started:
        yield started


@pytest.fixture
def machine(guest, host):
    if guest:
        guest.begin_test()
    return guest or host
