"""The daemon's file of settings, and reloading it."""

import signal

import pytest

from harness import ROOT
from harness.daemons import daemon_on

CLEAN = (
    "window = 50ms\noff-cpu = yes\ncalls = six*\ncalls = ten\nexec = cat >/dev/null; touch ran\n"
)
AS_TYPED = """\
# Settings
[daemon]   ; all of them
    --Window: "50 ms"   # short
\tOFF_CPU
coro = No
listen =
calls\u00a0= ‘six*’
calls ten ; the other
window=50 ms
exec = cat >/dev/null ; \\
   touch ran"""
FILES = {
    "clean": CLEAN.encode(),
    "as typed": AS_TYPED.encode(),
    "Notepad": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def target(host, build):
    with host.workload(build("split.c"), 600) as process:
        yield process.pid


@pytest.mark.parametrize("kind", FILES)
def test_a_file_as_people_write_it(host, target, kind):
    (host.directory / "conf").write_bytes(FILES[kind])
    with daemon_on(host, "--config", "conf", "-p", target) as daemon:
        assert daemon.status()["probes"] == ["--off-cpu", "--calls='six*'", "--calls=ten"]
        daemon.await_windows(1)
        daemon.stop()
    assert "windows of 50.0 ms" in daemon.log and (host.directory / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\nwindw = 5", "conf, line 3: there is no setting 'windw'; did you mean 'window'?"),
        ("keep = 1d\nwindow = soon", "conf, line 2: --window takes a duration"),
        ("off-cpu = maybe", "line 1: off-cpu takes yes or no"),
        ("window", "line 1: window needs a value"),
        ("keep = 1d\nkeep = 2d", "line 2: keep is set on line 1 too"),
        ("calls = 'main", "line 1: a quote is not closed"),
        ("[daemon", "line 1: a heading"),
        ("= 5", "line 1: expected NAME = VALUE"),
        ("a\0b", "is not text"),
        ("#" * 2**20 + "\n", "larger than 1 MiB"),
        ("push = localhost:4040", "line 1: --push takes a URL"),
        ("push = http://me:secret@localhost", "would show in ps"),
        ("token-file = conf", "must hold only the token"),
        ("push-headers = conf", "line 1: expected a header"),
        ("start-at = main", "not for the daemon"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_names_its_line(host, sleeper, text, message):
    (host.directory / "conf").write_text(text)
    refused = host.profbpf("daemon", "--config", "conf", "-p", sleeper, "--dir", "store")
    assert refused.returncode == 2 and message in refused.stderr and "secret" not in refused.stderr
    assert refused.stderr.count("\n") == 1 and not (host.directory / "store").exists()


def test_the_example_with_another_target(host, target):
    with daemon_on(host, "--config", ROOT / "packaging/profbpf.conf", "-p", target) as daemon:
        assert daemon.status()["target"] == f"split (PID {target})"


def test_reloading(host, target):
    settings = host.directory / "conf"
    settings.write_text(f"pid = {target}\nwindow = 100ms")
    with daemon_on(host, "--config", "conf") as daemon:
        recorder = daemon.child("record")
        for text, message in (
            (f"pid = {target}\nwindow = never", "conf, line 2: --window"),
            ("container = profbpf-test-none", "profbpf-test-none"),
            (f"pid = {target}\nlisten = 0.0.0.0:0", "needs --token-file"),
        ):
            settings.write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            daemon.await_log(message)
            assert daemon.child("record") == recorder and daemon.status()["state"] == "running"
        settings.write_text(f"pid = {target}\nwindow = 50ms\nlisten = localhost:0")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.await_log("The new settings are in effect")
        assert "windows of 50.0 ms" in daemon.log and daemon.get("/healthz")[0] == 200
