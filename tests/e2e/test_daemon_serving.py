"""What --listen serves, and to whom."""

import base64
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from harness.daemons import BRISK, daemon_on
from harness.labels import SHARES
from harness.reports import PPROF
from harness.users import NOBODY, UNDER_SUDO, set_acl
from harness.waiting import wait_until

LISTEN = ("--listen", "127.0.0.1:0")
TOKEN = "0123456789abcdef"
UID, GID = NOBODY.pw_uid, NOBODY.pw_gid
ROUTES = ["/", "/report", "/diff", "/summary", "/pprof", "/debug/pprof/profile", "/metrics"]


def connect_as(user, address):
    """A socket belongs to whoever makes it."""
    host, _, port = address.rpartition(":")
    os.seteuid(user)
    try:
        return socket.create_connection((host.strip("[]"), int(port)), timeout=30)
    finally:
        os.seteuid(0)


def get_as(user, address, path, header=""):
    """The status and the body."""
    with connect_as(user, address) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\nHost: {address}\r\n{header}\r\n".encode())
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), body.decode(errors="replace")


def test_each_route(host, target):
    with daemon_on(host, "-p", target, *BRISK, *LISTEN) as daemon:
        daemon.await_windows(4)
        daemon.ctl("pause")
        whole = daemon.summary()
        assert json.loads(daemon.get("/summary")[1]) == whole
        chosen = json.loads(daemon.get("/summary?label=route%3D/cart&top=1&to=")[1])
        assert [row["name"] for row in chosen["functions"]] == ["serve_cart"]
        assert "serve_search" in daemon.get("/report?from=-1h")[1]
        changes = json.loads(daemon.get("/diff?before_from=0s&after_from=400ms&format=json")[1])
        assert changes["before"]["duration_ns"] == 400_000_000
        url = f"http://{daemon.address}/debug/pprof/profile"
        top = host.shell(f"no_proxy=* PPROF_TMPDIR=. {PPROF} -top -seconds 60 {url}")
        assert "serve_search" in top.stdout, top.stderr

        metrics = daemon.metrics()
        assert metrics["samples_total"] == whole["run"]["samples"] and metrics["sampling"] == 0
        assert metrics["cpu_seconds_total"] == pytest.approx(whole["run"]["cpu_ns"] / 1e9)
        assert 0 < metrics["own_cpu_seconds_total"] < 5
        by_key = {row["key"]: row["cpu_ns"] / 1e9 for row in whole["labels"]}
        for route in SHARES:
            series = f'label_cpu_seconds_total{{key="route",value="{route}"}}'
            assert metrics[series] == pytest.approx(by_key[f"route={route}"])

        for path, status, words in (
            ("/report?from=<b>", 400, "not '<b>'"),
            ("/report?form=-1h", 400, "not known here"),
            ("/pprof?type=off_cpu", 404, "--off-cpu"),
            ("/report?from=2001-01-01&to=2001-01-02", 404, "nothing was recorded"),
            ("/diff", 400, "before_from"),
            ("/../store/", 404, "no such page"),
        ):
            found, text, headers = daemon.get(path)
            assert (found, headers.get_content_type()) == (status, "text/plain") and words in text
        assert daemon.get("/report", "POST")[0] == 405
        assert daemon.get("/metrics", Host="elsewhere.example")[0] == 403
        status = Path(f"/proc/{daemon.child('server')}/status").read_text()
        assert "CapPrm:\t0000000000000004" in status


@pytest.mark.parametrize(
    ("listened", "asked"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
        ("[::1]", "[::1]"),
        ("[::ffff:127.0.0.1]", "127.0.0.1"),
    ],
)
def test_a_stranger_gets_nothing(public, sleeper, listened, asked):
    with daemon_on(public, "-p", sleeper, "--listen", f"{listened}:0") as daemon:
        address = daemon.address.replace(listened, asked)
        for path in ROUTES:
            status, text = get_as(UID, address, path)
            assert status == 403 and f"user {UID} may not" in text and "--token-file" in text
        assert get_as(0, address, "/metrics")[0] == 200
        daemon.ctl("pause")
        assert get_as(UID, address, "/healthz") == (200, "up\n")
        assert get_as(0, address, "/healthz") == (200, "paused\n")


def test_whoever_can_read_the_directory_is_served(public, sleeper):
    (public.directory / "group").write_text("readers:x:4321:nobody\n")
    own_groups = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind group /etc/group && exec "$@"',
        "",
    ]
    with daemon_on(public, "-p", sleeper, *LISTEN, before=own_groups) as daemon:

        def is_served(owner, group, mode):
            os.chown(daemon.directory, owner, group)
            daemon.directory.chmod(mode)
            return {200: True, 403: False}[get_as(UID, daemon.address, "/metrics")[0]]

        assert is_served(UID, 0, 0o700) and is_served(0, GID, 0o750) and is_served(0, 4321, 0o750)
        assert not is_served(0, GID, 0o710) and not is_served(0, 1234, 0o750)
        assert not is_served(0, 0, 0o755), "the files in it are still closed"
        set_acl(daemon.directory, 1234, 0o5)
        assert not is_served(0, GID, 0o750)
        set_acl(daemon.directory, UID, 0o5)
        assert is_served(0, 0, 0o750) and not is_served(0, 0, 0o700)
        public.directory.chmod(0o700)
        assert not is_served(UID, 0, 0o700)


def test_the_user_behind_sudo_is_served(public, sleeper):
    (public.directory / "store").mkdir(0o755)
    with daemon_on(public, "-p", sleeper, *LISTEN, before=["env", *UNDER_SUDO.split()]) as daemon:
        assert get_as(UID, daemon.address, "/metrics")[0] == 200
        assert get_as(1234, daemon.address, "/metrics")[0] == 403


def test_a_client_that_has_finished_sending_is_still_known(public, sleeper):
    with daemon_on(public, "-p", sleeper, *LISTEN) as daemon:
        server = daemon.child("server")
        for user, status in ((UID, b"403"), (0, b"200")):
            os.kill(server, signal.SIGSTOP)
            with connect_as(user, daemon.address) as connection:
                connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
                connection.shutdown(socket.SHUT_WR)
                os.kill(server, signal.SIGCONT)
                assert connection.makefile("rb").read().split()[1] == status


def test_the_token(host, sleeper):
    refused = host.profbpf("daemon", "-p", sleeper, "--dir", "store", "--listen", "0.0.0.0:0")
    assert refused.returncode == 1 and "needs --token-file" in refused.stderr
    (host.directory / "token").write_text(f"\ufeff{TOKEN}\r\n")
    with daemon_on(host, "-p", sleeper, *LISTEN, "--token-file", "token") as daemon:
        basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        for right in (f"Bearer {TOKEN}", f"Basic {basic}"):
            assert daemon.get("/metrics", Authorization=right, Host="node.example")[0] == 200
        for wrong in ("", "Bearer ", f"Bearer {TOKEN}0", f"Bearer {TOKEN[:-1]}", "Basic ?"):
            assert daemon.get("/metrics", Authorization=wrong)[0] == 401
        assert daemon.get("/healthz")[:2] == (200, "running\n")
        assert get_as(UID, daemon.address, "/healthz") == (200, "up\n")
        bearer = f"Authorization: Bearer {TOKEN}\r\n"
        assert get_as(UID, daemon.address, "/metrics", bearer)[0] == 200
        assert "any user can read" not in daemon.log


def test_a_token_that_anyone_can_read(public, sleeper):
    public.shell(f"umask 022; echo {TOKEN} >token")
    with daemon_on(public, "-p", sleeper, *LISTEN, "--token-file", "token") as daemon:
        assert "any user can read the secret in token" in daemon.log


def test_idle_connections_keep_nobody_out(host, sleeper):
    with daemon_on(host, "-p", sleeper, *BRISK, *LISTEN) as daemon:
        address = ("127.0.0.1", int(daemon.address.split(":")[1]))
        idle = [socket.create_connection(address) for _ in range(20)]
        assert daemon.get("/healthz")[0] == 200
        for connection in idle:
            connection.close()


def test_series_are_bounded(host, build):
    options = ["--window", "100ms", "-F", 4999, "--label-keys", "request", *LISTEN]
    with (
        host.workload(build("labels.c"), "request_ids", 600) as target,
        daemon_on(host, *options, "-p", target.pid) as daemon,
    ):
        wait_until(
            lambda: 'label_cpu_seconds_total{key="request",value="[other]"}' in daemon.metrics()
        )
        daemon.ctl("pause")
        metrics = daemon.metrics()
    by_label = [value for name, value in metrics.items() if name.startswith("label_")]
    assert len(by_label) <= 256 and sum(by_label) == pytest.approx(metrics["cpu_seconds_total"])


def test_the_top_coroutines(host, build):
    scenes = f"{build('marked.c')}; sleep 600"
    options = ["--coro", "--metrics-top", 2, *BRISK, *LISTEN]
    with daemon_on(host, *options, "--", "sh", "-c", scenes) as daemon:

        def figures(metric):
            found = daemon.metrics().items()
            return {name.split('"')[1]: value for name, value in found if name.startswith(metric)}

        wait_until(lambda: "cached" in str(daemon.summary().get("coroutines")))
        daemon.ctl("pause")
        top = sorted(daemon.summary()["coroutines"], key=lambda row: row["exec_ns"])[-2:]
        assert figures("coroutine_calls_total") == {row["name"]: row["calls"] for row in top}
        for kind in ("exec", "wall"):
            seconds = {row["name"]: row[f"{kind}_ns"] / 1e9 for row in top}
            assert figures(f"coroutine_{kind}_seconds_total") == pytest.approx(seconds)
