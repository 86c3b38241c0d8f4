"""The daemon, as Prometheus, Chromium and systemd see it."""

import contextlib
import json
import re
import socket
import subprocess

import pytest
from selenium.webdriver.common.by import By

from harness import PROFBPF, ROOT
from harness.browsers import chromium
from harness.cgroups import own_cgroup
from harness.daemons import BRISK, DIRECT, daemon_on
from harness.labels import SHARES
from harness.waiting import wait_until

LISTEN = ("--listen", "127.0.0.1:0")
TOKEN = "0123456789abcdef"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def container(host, build):
    with own_cgroup(host) as parent:
        cgroup = parent.below(f"docker-{'ab' * 32}.scope")
        with host.spawn("sh", "-c", cgroup.run(build("labelled.c"), 600)):
            yield cgroup.directory


def test_prometheus(host, container):
    port = free_port()
    (host.directory / "token").write_text(TOKEN)
    options = ["--cgroup", container, *BRISK, *LISTEN, "--token-file", "token"]
    with daemon_on(host, *options) as daemon:
        job = {
            "job_name": "profbpf",
            "scrape_interval": "1s",
            "authorization": {"credentials_file": "token"},
            "static_configs": [{"targets": [daemon.address]}],
        }
        (host.directory / "scrape.yml").write_text(json.dumps({"scrape_configs": [job]}))
        flags = ["--config.file=scrape.yml", f"--web.listen-address=127.0.0.1:{port}"]

        def query(text):
            with contextlib.suppress(OSError):
                url = f"http://127.0.0.1:{port}/api/v1/query?query={text}"
                return json.load(DIRECT.open(url))["data"]["result"]

        with host.spawn(
            "prometheus", *flags, "--storage.tsdb.path=tsdb", stderr=subprocess.DEVNULL
        ):
            (series,) = wait_until(lambda: query("profbpf_container_cpu_seconds_total"), 60)
            assert series["metric"]["container"] == "ab" * 6 and float(series["value"][1]) > 0
            routes = wait_until(
                lambda: len(found := query("profbpf_label_cpu_seconds_total")) == 3 and found
            )
            assert {each["metric"]["value"] for each in routes} == SHARES.keys()


def test_promtool_with_every_metric_and_hostile_labels(host, build):
    script = f"{build('labels.c')} sizes 0.3; {build('marked.c')}; sleep 600"
    options = ["--coro", *BRISK, *LISTEN, "--push", f"http://127.0.0.1:{free_port()}"]
    with daemon_on(host, *options, "--", "sh", "-c", script) as daemon:
        text = wait_until(lambda: "blocker" in (text := daemon.get("/metrics")[1]) and text)
    assert "profbpf_label_cpu" in text and "profbpf_push_retries_total" in text
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert checked.returncode == 0, checked.stderr


def test_a_range_and_a_comparison_in_chromium(host, build):
    with (
        daemon_on(host, *BRISK, *LISTEN, "--", build("labelled.c"), 600) as daemon,
        chromium(daemon.address) as browser,
    ):
        daemon.await_windows(5)
        daemon.ctl("pause")

        def submit(form, **fields):
            browser.get(f"http://{daemon.address}/")
            assert "is paused" in browser.find_element(By.ID, "status").text
            for name, value in fields.items():
                field = browser.find_element(By.CSS_SELECTOR, f"#{form} [name={name.rstrip('_')}]")
                field.clear()
                field.send_keys(value)
            browser.find_element(By.CSS_SELECTOR, f"#{form} button").click()
            wait_until(lambda: "?" in browser.current_url)

        submit("range", from_="100ms", to="900ms", label="route=/cart")
        page = browser.find_element(By.TAG_NAME, "body").text
        assert "800 ms" in page and "serve_cart" in page and "serve_search" not in page
        submit("compare", before_from="0s", after_from="500ms")
        assert "CPU time: " in browser.find_element(By.TAG_NAME, "pre").text
        assert "serve_search" in browser.find_element(By.TAG_NAME, "svg").text
        assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []


def test_the_systemd_unit(host):
    unit = (ROOT / "packaging/profbpf.service.in").read_text()
    unit = unit.replace("@BINDIR@", str(PROFBPF.parent)).replace("@SETTINGS@", "/dev/null")
    assert re.search(r"^RestrictAddressFamilies=.*AF_NETLINK", unit, re.M), "for sock_diag"
    (host.directory / "profbpf.service").write_text(unit)
    verified = host.shell("systemd-analyze verify --man=no ./profbpf.service")
    assert (verified.returncode, verified.stderr) == (0, "")
    rated = host.shell("systemd-analyze security --offline=true --threshold=55 ./profbpf.service")
    assert rated.returncode == 0, rated.stdout
