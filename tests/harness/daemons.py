"""A daemon of a test's own, with its directory and its socket in the test's."""

import contextlib
import json
import re
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from harness.reports import summary_of
from harness.waiting import wait_until

PLACES = ("--dir", "store", "--socket", "socket")
BRISK = ("--window", "200ms", "-F", 499)
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def children_of(pid):
    """By their names."""
    found = {}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found[Path(f"/proc/{child}/comm").read_text().strip()] = int(child)
    return found


def on_a_small_disk(size, taken=0):
    """A prefix for a command, which alone sees that disk."""
    script = f"""mkdir -p store && mount -t tmpfs -o size={size} none store &&
        head -c {taken} /dev/zero >store/ballast && exec "$@" """
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


def parse_metrics(text):
    lines = [line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#"]
    return {name.removeprefix("profbpf_"): float(value) for name, value in lines}


class Daemon:
    def __init__(self, host, process):
        self.host, self.process = host, process
        self.directory = host.directory / "store"

    @property
    def log(self):
        return self.host.read("log")

    def await_log(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log

    def await_windows(self, count):
        wanted = self.log.count("Window to") + count
        wait_until(lambda: self.log.count("Window to") >= wanted)

    def await_samples(self, count):
        wanted = self.status()["samples"] + count
        wait_until(lambda: self.status()["samples"] >= wanted)

    def ctl(self, *arguments, status=0):
        process = self.host.profbpf("ctl", "--socket", "socket", *arguments)
        assert process.returncode == status, process.stderr
        return process

    def status(self):
        return json.loads(self.ctl("status", "--format", "json").stdout)

    def stop(self):
        self.ctl("stop")
        assert self.process.wait(10) == 0, self.log

    def files(self):
        return sorted(self.directory.glob("profbpf-*Z.pbpf"))

    def summary(self, *options):
        return summary_of(self.host, "store", *options)

    def child(self, role):
        return children_of(self.process.pid).get(f"profbpf-{role}")

    @property
    def address(self):
        return re.findall(r"^Serving http://(.*)/$", self.log, re.M)[-1]

    def get(self, path, method="GET", **headers):
        """The status, the body and the headers."""
        request = urllib.request.Request(
            f"http://{self.address}{path}", None, headers, method=method
        )
        try:
            with DIRECT.open(request, timeout=30) as reply:
                return reply.status, reply.read().decode(errors="replace"), reply.headers
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode(), reply.headers

    def metrics(self):
        return parse_metrics(self.get("/metrics")[1])


@contextlib.contextmanager
def daemon_on(host, *arguments, before=()):
    """It is profiling when the block begins."""
    command = [*before, host.program, "daemon", *PLACES, *arguments]
    with (
        open(host.directory / "log", "w") as log,
        host.spawn("env", "no_proxy=*", *command, stdout=subprocess.DEVNULL, stderr=log) as process,
    ):
        daemon = Daemon(host, process)
        daemon.await_log("Profiling ")
        yield daemon
