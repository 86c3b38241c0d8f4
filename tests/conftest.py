import pytest

from harness import BUILD, PROFBPF
from harness.builds import Builder
from harness.machines import Host


def pytest_addoption(parser):
    parser.addoption("--kernels", help="run `machine` in QEMU, on these of Debian's kernels")
    parser.addoption("--sanitized", action="store_true", help="test the build with ASan and UBSan")


def pytest_generate_tests(metafunc):
    kernels = metafunc.config.getoption("kernels")
    if kernels and "kernel" in metafunc.fixturenames:
        metafunc.parametrize("kernel", kernels.split(","), scope="session")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """A test that cannot run here has not passed."""
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("workloads"))


@pytest.fixture
def host(tmp_path, pytestconfig):
    sanitized = pytestconfig.getoption("sanitized")
    return Host(tmp_path, BUILD / "checked" / "profbpf" if sanitized else PROFBPF)


@pytest.fixture(scope="session")
def kernel():
    """None for this machine's own."""


@pytest.fixture
def machine(kernel, host):
    return host
