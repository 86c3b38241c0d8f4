"""Debian's own Docker, containerd and Podman, each with a state of its own and no network."""

import contextlib
import subprocess

import pytest

from harness.containers import pod_annotations
from harness.machines import words
from harness.waiting import wait_until

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture
def root(sandbox, build):
    return sandbox.make_root("image", {"/app": build("split.c"), "/idle": build("waits.c")})


@contextlib.contextmanager
def daemon(sandbox, command, probe):
    with sandbox.spawn(*command, **QUIET) as process:
        wait_until(lambda: sandbox.shell(probe).returncode == 0, 60)
        try:
            yield
        finally:
            process.terminate()
            process.wait()


def check_across_a_restart(sandbox, tool, id_):
    """The container, named shop, is idle. Programs enter it before and after a restart."""
    script = f"{tool} exec shop /app 0.3; {tool} restart -t 0 shop; {tool} exec shop /app 0.3"
    profile = sandbox.record_during(script, "--container", id_[:6], *sandbox.often)
    assert profile.function("burn")["total_ns"] == profile.about(0.6)
    assert [(row["name"], row["id"]) for row in profile.summary["containers"]] == [("shop", id_)]
    assert (
        sandbox.record("--container", "shop", "-d", "10ms").run["target"]
        == f"container shop ({id_[:12]})"
    )


def test_docker(sandbox, root):
    docker = "docker -H unix:///run/docker.sock"
    settings = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
    cgroups = ["--exec-opt=native.cgroupdriver=cgroupfs", f"--cgroup-parent=/{sandbox.cgroup_name}"]
    with daemon(
        sandbox, ["dockerd", "--data-root=/run/data", *settings, *cgroups], f"{docker} info"
    ):
        sandbox.run("sh", "-c", f"tar -C {root} -c . | {docker} import - image")
        id_ = sandbox.run(
            "sh", "-c", f"{docker} run -d --network none --name shop image /idle hung 600 0"
        )
        try:
            check_across_a_restart(sandbox, docker, id_)
        finally:
            sandbox.shell(f"{docker} rm -f shop")


def test_podman(sandbox, root):
    podman = "podman --runtime runc --cgroup-manager cgroupfs --events-backend none"
    limits = "--ulimit nofile=1024:1024 --ulimit nproc=1024:1024"
    settings = f"--network none --cgroup-parent /{sandbox.cgroup_name} {limits}"
    id_ = sandbox.run(
        "sh", "-c", f"{podman} run -d {settings} --name shop --rootfs {root} /idle hung 600 0"
    )
    try:
        check_across_a_restart(sandbox, podman, id_)
    finally:
        sandbox.shell(f"{podman} rm -f -t 0 shop")


def test_containerd_with_a_pod_s_annotations(sandbox, root):
    ctr = "ctr --namespace k8s.io"
    annotations = [
        f"--annotation={k}={v}" for k, v in pod_annotations("prod", "web", "api").items()
    ]

    def run(id_, *arguments):
        settings = ["--null-io", f"--cgroup=/{sandbox.cgroup_name}/{id_}", *annotations]
        return (
            f"{ctr} run {words(*settings, *arguments[:1], '--rootfs', root, id_, *arguments[1:])}"
        )

    sandbox.write(
        "/run/containerd.toml", 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]'
    )
    with daemon(sandbox, ["containerd", "--config", "/run/containerd.toml"], f"{ctr} version"):
        first, second = "a" * 64, "b" * 64
        sandbox.run("sh", "-c", run(first, "--detach", "/idle", "hung", 600, 0))
        # Kubernetes restarts a container by making a new one, with a new ID and cgroup.
        restart = f"{ctr} task rm -f {first}; {run(second, '--rm', '/app', 0.6)}"
        profile = sandbox.record_during(restart, "--pod", "prod/web", *sandbox.often)
    assert profile.function("burn")["total_ns"] == profile.about(0.6)
    row = profile.summary["containers"][0]
    assert (row["id"], row["name"], row["pod"], row["namespace"]) == (second, "api", "web", "prod")
