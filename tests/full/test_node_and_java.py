"""Real runtimes that generate code."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from harness import WORKLOADS
from harness.bounds import assert_shares

SHOP = WORKLOADS / "shop.js"
SHARES = {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}
JAVA = Path("/usr/lib/jvm/java-17-openjdk-amd64/bin")


def check_shares(profile, prefix=""):
    assert_shares({name: profile.count(prefix + name) for name in SHARES}, SHARES)
    profile.assert_complete(but=0.01)


@contextlib.contextmanager
def running(host, *command):
    with host.workload(*command) as process:
        yield process.pid
    Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(host, flag):
    flags = [flag, "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    with running(host, "node", *flags, SHOP, 600) as pid:
        profile = host.record_for(1, pid, "-F", 1999)
    check_shares(profile)
    assert profile.function("burn")["module"] == "shop.js"
    assert any("digest" in stack and "sha512" in stack[-1].lower() for stack in profile.stacks)


def test_node_without_a_map(host):
    profile = host.record("--", "node", SHOP, 0.5)
    assert "Node's code has no names; start it with --perf-basic-prof" in " ".join(
        profile.run["notes"]
    )


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    subprocess.run([JAVA / "javac", "-d", classes, WORKLOADS / "Shop.java"], check=True)
    return ["-XX:-Inline", "-XX:-UsePerfData", "-cp", classes, "Shop"]


def test_java(host, shop):
    with running(host, JAVA / "java", "-XX:+PreserveFramePointer", *shop) as pid:
        before = host.record("-p", pid, "-d", 0.3)
        assert "jcmd PID Compiler.perfmap" in " ".join(before.run["notes"])
        assert host.shell(f"{JAVA}/jcmd {pid} Compiler.perfmap").returncode == 0
        profile = host.record_for(1, pid, "-F", 1999)
    check_shares(profile, "Shop.")
    assert any("Shop.pack" in stack and "deflate" in stack for stack in profile.stacks)


def test_java_without_frame_pointers(host, shop):
    with running(host, JAVA / "java", *shop) as pid:
        host.shell(f"{JAVA}/jcmd {pid} Compiler.perfmap")
        profile = host.record("-p", pid, "-d", 0.5)
    assert any("-XX:+PreserveFramePointer" in note for note in profile.run["notes"])
    assert profile.count("Shop.burn") > 0.5 * profile.samples
