import contextlib
import functools
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, PROFBPF, cache, emulator_retry
from harness import toolchains as other_toolchains
from harness.architectures import IS_ARM64
from harness.builds import build_workload
from harness.containers import sandbox_on
from harness.guests import Guest
from harness.kernels import OWN_SERIES, fetch_kernel
from harness.load import busy_loops
from harness.machines import Host
from harness.users import public_copy_of


def pytest_addoption(parser):
    parser.addoption("--kernel", help="run `machine` in QEMU, on a series such as 6.1, or newest")
    parser.addoption("--sanitized", action="store_true", help="test the build with ASan and UBSan")
    parser.addoption("--busy", action="store_true", help="keep a busy loop on each CPU meanwhile")


def pytest_configure(config):
    config.pluginmanager.register(emulator_retry)
    # Under nohup, all that the tests start would ignore SIGHUP too. A handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtestloop(session):
    is_worker = hasattr(session.config, "workerinput")
    if not is_worker:
        cache.drop_unused()
    with (
        busy_loops()
        if session.config.getoption("busy") and not is_worker
        else contextlib.nullcontext()
    ):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """A test that cannot run here has not passed."""
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item):
    """This follows a test that has passed. After one that has not, `machine` looks."""
    if guest := item.funcargs.get("guest"):
        guest.check_log()


@pytest.fixture(scope="session")
def build():
    return build_workload


@pytest.fixture(scope="session")
def toolchains():
    return other_toolchains


@pytest.fixture
def host(tmp_path, pytestconfig):
    sanitized = pytestconfig.getoption("sanitized")
    return Host(tmp_path, BUILD / "checked" / "profbpf" if sanitized else PROFBPF)


@pytest.fixture
def public(host):
    """A host whose directory, and copy of profbpf, any user can reach."""
    with public_copy_of(host) as copy:
        yield copy


@pytest.fixture
def target(host, build):
    """The PID of a process that serves labelled routes."""
    with host.spawn(build("labelled.c"), 600) as process:
        yield process.pid


@pytest.fixture
def sleeper(host):
    """The PID of a process that does nothing, for a test that needs no samples."""
    with host.spawn("sleep", 600) as process:
        yield process.pid


@pytest.fixture
def sandbox(host):
    with sandbox_on(host) as started:
        yield started


@pytest.fixture(scope="session")
def kernel(pytestconfig):
    """None for this machine's own."""
    return pytestconfig.getoption("kernel")


@pytest.fixture(scope="session")
def boot(tmp_path_factory, build):
    """Starts a guest, which the caller closes."""
    image_of = functools.cache(fetch_kernel)
    return lambda series, *options, **settings: Guest(
        image_of(series), tmp_path_factory.mktemp("guest"), build, *options, **settings
    )


@pytest.fixture(scope="session")
def guests(kernel, boot):
    """The one with so many CPUs, which is started when it is first needed."""
    # Preempting wherever it can is what finds races on per-CPU data.
    preemption = "" if kernel == "6.1" or IS_ARM64 else "preempt=full"
    with contextlib.ExitStack() as stack:
        yield functools.cache(
            lambda cpus: stack.enter_context(
                contextlib.closing(boot(kernel, preemption, cpus=cpus))
            )
        )


@pytest.fixture
def guest(kernel, guests, request):
    """With one CPU it is twice as cheap, and has no EmulatorError."""
    has_two = request.node.get_closest_marker("two_cpus") and kernel in OWN_SERIES
    return kernel and guests(2 if has_two else 1)


@pytest.fixture
def machine(guest, host):
    if not guest:
        yield host
        return
    guest.begin_test()
    yield guest
    guest.check_log()
