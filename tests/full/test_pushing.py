"""--push, as the pprof and OpenTelemetry modules of Go read it."""

import gzip
import os
import shutil
import socket
import ssl
from pathlib import Path

import pytest

from harness.backends import HANG, HANG_UP, Backend, serving
from harness.daemons import BRISK, daemon_on
from harness.reports import column, message
from harness.waiting import wait_until

CPU = "cpu/nanoseconds"
PATHS = {"pyroscope": "/push.v1.PusherService/Push", "otlp": "/v1development/profiles"}


@pytest.fixture(params=PATHS)
def backend(request, build):
    with serving(Backend(build("decode_push"), request.param)) as served:
        yield served


def origin_of(profile):
    labels = profile["labels"]
    return labels.get("service_name") or labels["service.name"], labels.get("host") or labels[
        "host.name"
    ]


def test_all_that_was_recorded_arrives(host, target, backend):
    (host.directory / "headers").write_text(
        "# ours\r\nAuthorization : Bearer abc \r\n\r\nX-Scope-OrgID:7"
    )
    options = ["--label-keys", "route", "--push-headers", "headers", "--rotate", "400ms"]
    with daemon_on(host, "-p", target, *BRISK, *backend.options, *options) as daemon:
        daemon.await_windows(4)
        daemon.stop()
    whole, profiles = daemon.summary(), backend.profiles(CPU)
    assert backend.total(CPU) == whole["run"]["cpu_ns"]
    assert sum(profile["duration"] for profile in profiles) == pytest.approx(
        whole["run"]["duration_ns"], abs=5e6
    )
    assert {origin_of(profile) for profile in profiles} == {("labelled", socket.gethostname())}
    carts = [s for p in profiles for s in p["samples"] if s["labels"] == {"route": "/cart"}]
    assert sum(s["value"] for s in carts) == column(whole["labels"], "cpu_ns", "key")["route=/cart"]
    assert ["serve_cart", "serve", "main"] in [s["stack"][:3] for s in carts]
    first = backend.requests[0]
    assert first.path == PATHS[backend.protocol]
    assert (first.headers["Authorization"], first.headers["X-Scope-OrgID"]) == ("Bearer abc", "7")


def test_waits_and_allocations_and_no_labels_unasked(host, build, backend):
    options = ["--off-cpu", "--alloc", "--max-overhead", 100, "--service", "shop", *backend.options]
    with daemon_on(host, *options, "--", build("blocks.c", "-D_GNU_SOURCE"), "leak") as daemon:
        daemon.process.wait(20)
    run = daemon.summary()["run"]
    assert backend.total("alloc_space/bytes") == run["heap"]["bytes"] > 14e6
    assert backend.total("off_cpu/nanoseconds") == pytest.approx(run["blocked_ns"], abs=10)
    (profile,) = backend.profiles("alloc_space/bytes")
    assert profile["period"] or backend.protocol != "otlp", "Pyroscope refuses that"
    assert origin_of(profile)[0] == "shop" and not any(s["labels"] for s in profile["samples"])


def test_an_outage_and_a_restart_lose_nothing(host, target, backend):
    backend.faults = [None, HANG_UP, (429, {"Retry-After": "1"}, b"")]
    backend.standing_fault = (503, {"Retry-After": "60"}, b"\x1b[2Jaway")
    with daemon_on(host, "-p", target, *BRISK, *backend.options) as daemon:
        wait_until(lambda: len(backend.requests) == 4)
        assert backend.requests[3].time - backend.requests[2].time >= 1
        assert backend.requests[1].body == backend.requests[3].body
        backend.standing_fault = None
        # So the pusher sees its supervisor hang up, and gets to act before it is killed too.
        for pid in (daemon.process.pid, daemon.child("pusher")):
            os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))])
        os.sched_setscheduler(daemon.process.pid, os.SCHED_IDLE, os.sched_param(0))
        daemon.process.kill()
        daemon.process.wait()
    with daemon_on(host, "-p", target, *BRISK, *backend.options) as daemon:
        daemon.await_windows(1)
        daemon.stop()
    assert backend.total(CPU) == daemon.summary()["run"]["cpu_ns"]


def test_what_is_refused_for_good_is_not_sent_again(host, target, backend):
    partly = (200, {}, message((1, message((1, 1), (2, b"too old")))))
    refusals = [partly, (500, {}, b"")] if backend.protocol == "otlp" else [(422, {}, b"too old")]
    backend.faults = [*refusals, (400, {}, b"")]
    with daemon_on(host, "-p", target, *BRISK, *backend.options) as daemon:
        daemon.await_log("Pushing works again")
        status = daemon.status()
    assert (status["push_rejections"], status["push_retries"]) == (len(refusals) + 1, 0)
    assert (status["push_lost_windows"], status["trouble"]) == (len(refusals) + 1, None)
    assert (
        len({r.body for r in backend.requests}) == len(backend.requests) and "too old" in daemon.log
    )


def test_what_is_too_large_is_split(host, build, backend):
    backend.max_size = 1500
    options = ["--window", 1, "-F", 1999, "--label-keys", "request", *backend.options]
    with daemon_on(host, *options, "--", build("labels.c"), "request_ids", 0.5) as daemon:
        daemon.process.wait(20)
    assert len(backend.taken()) > 3 and backend.total(CPU) == daemon.summary()["run"]["cpu_ns"]


@pytest.mark.parametrize("refusal", [413, 400])
def test_the_parts_of_a_series_outlast_compaction(host, target, backend, refusal):
    too_large = (refusal, {}, b"the profile with labels '{}' exceeds the samples count limit")
    backend.faults = [too_large]
    with daemon_on(host, "-p", target, "--window", "500ms", "-F", 1999, *backend.options) as daemon:
        daemon.await_windows(1)
        daemon.stop()
    assert backend.compacted(CPU) == daemon.summary()["run"]["cpu_ns"]
    assert backend.profiles(CPU)[1]["time"] - backend.profiles(CPU)[0]["time"] == 10**6


def test_only_what_was_throttled_is_sent_again(host, build, backend):
    def throttle(body):
        is_gzipped = backend.protocol == "otlp"
        is_limited = b"service-3" in (gzip.decompress(body) if is_gzipped else body)
        return (429, {}, b"push rate limit exceeded") if is_limited else None

    backend.standing_fault = throttle
    names = [f"service-{number}" for number in range(12)]
    for name in names:
        shutil.copy(build("phases.c"), host.directory / name)
    script = "".join(f"./{name} 0.02 0 & " for name in names) + "wait"
    options = ["--window", 60, "-F", 1999, *backend.options]
    with daemon_on(host, *options, "--", "sh", "-c", script) as daemon:
        daemon.process.wait(30)
    assert "has not been pushed" in daemon.log
    recorded, taken = daemon.summary()["run"]["cpu_ns"], backend.total(CPU)
    assert 0 < taken < recorded and all(len(backend.decode(r)) == 1 for r in backend.requests)

    backend.standing_fault = None
    with daemon_on(host, *options, "--", "sleep", 0.2) as daemon:
        daemon.process.wait(30)
    assert backend.total(CPU) == backend.compacted(CPU) == daemon.summary()["run"]["cpu_ns"]
    assert set(names) <= {origin_of(profile)[0] for profile in backend.profiles(CPU)}


@pytest.mark.parametrize(
    "reply",
    [(401, {}, b"\x1b[2Jexpired"), (404, {}, b""), (200, {"Content-Type": "text/html"}, b"Log in")],
    ids=["expired", "not found", "login page"],
)
def test_windows_wait_until_they_are_let_in(host, target, backend, reply):
    backend.standing_fault = reply
    options = ["-p", target, *BRISK, "--listen", "127.0.0.1:0", *backend.options]
    with daemon_on(host, *options) as daemon:
        wait_until(lambda: daemon.status()["trouble"])
        status, reason, _ = daemon.get("/healthz")
        assert status == 503 and "cannot push" in reason and "--push" in reason
        table = daemon.ctl("status").stdout
        assert "cannot push" in table and "\x1b" not in table + reason
        backend.standing_fault = None
        wait_until(lambda: daemon.get("/healthz")[0] == 200)
        assert daemon.metrics()["push_lost_windows_total"] == 0
        daemon.stop()
    assert backend.total(CPU) == daemon.summary()["run"]["cpu_ns"]
    assert "has not been pushed" not in daemon.log


def test_what_may_not_have_arrived_once_is_shown(host, target, backend):
    backend.faults, backend.standing_fault = [HANG_UP], (400, {}, b"too old")
    options = ["-p", target, *BRISK, "--listen", "127.0.0.1:0", *backend.options]
    with daemon_on(host, *options) as daemon:
        daemon.await_log("did not arrive whole: HTTP 400 too old")
        assert daemon.get("/healthz")[0] == 503 and daemon.metrics()["push_repeats_total"] == 1
        backend.standing_fault = None
        wait_until(lambda: daemon.get("/healthz")[0] == 200)
        table = daemon.ctl("status").stdout
        assert "did not arrive whole" in table and "1 request may have arrived twice" in table
        refused = [request for request in backend.requests if request.fault not in (None, HANG_UP)]
        assert daemon.metrics()["push_lost_windows_total"] == len(refused)


def test_an_outage_beyond_retention_is_counted(host, target, backend):
    backend.standing_fault = (503, {}, b"")
    options = ["-p", target, *BRISK, "--keep", "1s", "--rotate", "400ms", *backend.options]
    with daemon_on(host, *options) as daemon:
        daemon.await_log("not yet pushed; raise --keep")
        status = daemon.status()
        assert 0 < status["push_lost_windows"] < status["windows"]


def test_a_server_that_hangs_stalls_nothing(host, target, backend):
    backend.faults = [HANG]
    with daemon_on(host, "-p", target, "--window", "20ms", "-F", 499, *backend.options) as daemon:
        wait_until(lambda: backend.requests)
        memory = Path(f"/proc/{daemon.child('pusher')}/statm")
        before = memory.read_text()
        daemon.await_windows(30)
        assert memory.read_text().split()[0] == before.split()[0] and len(backend.requests) == 1
        backend.released.set()
        wait_until(lambda: len(backend.requests) > 25)
        daemon.stop()
    assert backend.total(CPU) == daemon.summary()["run"]["cpu_ns"]


def test_tls(host, build, target):
    host.shell("""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca; cat key ca >both""")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=host.directory / "ca")
    tls.load_cert_chain(host.directory / "both")
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(Backend(build("decode_push"), "otlp"), tls) as backend:
        options = ["-p", target, *BRISK, *backend.options, "--push-cert", "both"]
        with daemon_on(host, *options) as daemon:
            daemon.await_log("certificate")
            daemon.stop()
        assert not backend.requests
        with daemon_on(host, *options, "--push-ca", "ca") as daemon:
            daemon.stop()
        assert backend.total(CPU) == daemon.summary()["run"]["cpu_ns"] > 0
