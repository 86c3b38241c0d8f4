"""Real runc containers, and profbpf itself in a confined place."""

import json
import subprocess

import pytest

from harness.cgroups import own_cgroup
from harness.containers import pod_annotations
from harness.machines import words

HEX_ID = "0123456789abcdef" * 4
CAPABILITIES = "bpf,perfmon,sys_ptrace,dac_read_search,syslog"


def containers_of(profile):
    return {row["name"]: row for row in profile.summary["containers"]}


def modules_of(profile, function):
    return {row["module"] for row in profile.summary["functions"] if row["name"] == function}


def test_a_container_by_a_prefix_of_its_name(sandbox, build):
    pid = sandbox.start_program("shop", build("split.c"), 600)
    sandbox.start_program("bystander", build("shapes.c"), "deep", 600, 10)
    profile = sandbox.record_for(0.2, pid, "--container", "sh")
    assert profile.process.stderr.startswith("Profiling container shop at 499 Hz")
    assert [(row["comm"], row["container"]) for row in profile.summary["processes"]] == [
        ("app", "shop")
    ]
    assert containers_of(profile)["shop"]["cpu_ns"] == profile.run["cpu_ns"]
    assert profile.count("main", "sixty", "burn")
    profile.assert_complete()


def test_unknown_and_ambiguous_names_list_the_candidates(sandbox, build):
    assert "none is found at all" in sandbox.profbpf("--container", "web").stderr
    for name in ("web", "web-a", "web-b"):
        sandbox.start_program(name, build("waits.c"), "hung", 600, 0)
    unknown, ambiguous = (sandbox.profbpf("--container", name) for name in ("db", "web-"))
    assert unknown.returncode == 1 and unknown.stderr.endswith("running: web, web-a, web-b\n")
    assert ambiguous.returncode == 1 and ambiguous.stderr.endswith("2 containers: web-a, web-b\n")
    assert sandbox.record("--container", "web", "-d", "10ms").run["target"] == "container web"
    assert "no running pod" in sandbox.profbpf("--pod", "default/web").stderr


def test_two_containers_with_different_files_at_one_path(sandbox, build):
    sandbox.start_program("one", build("split.c"), 600)
    sandbox.start_program("two", build("shapes.c"), "deep", 600, 10)
    sandbox.record("--container", "one", "--container", "two", "-d", 0.5)
    for name, own, other in (("one", "burn", "leaf"), ("two", "leaf", "burn")):
        shown = sandbox.profbpf(
            "report", "run.pbpf", "--label", f"@container={name}", "--format", "json"
        )
        functions = json.loads(shown.stdout)["functions"]
        assert functions[0]["name"] == own and other not in [row["name"] for row in functions]


def test_a_label_selects_while_recording_too(sandbox, build):
    for name in ("one", "two"):
        sandbox.start_program(name, build("split.c"), 600)
    profile = sandbox.record(
        "--cgroup", sandbox.cgroup_name, "--label", "@container=two", "-d", 0.3
    )
    assert list(containers_of(profile)) == ["two"]


def test_a_restart_and_a_process_that_enters_later(sandbox, build):
    """By the end the container is gone, and so are its files."""
    root = sandbox.make_root("job", {"/app": build("waits.c"), "/work": build("split.c")})
    sandbox.start("job", sandbox.make_bundle(root, "/app", "hung", 600, 0))
    bundle = sandbox.make_bundle(root, "/work", 0.3, cgroup="elsewhere")
    script = f"""
        runc exec job /work 0.3
        runc delete --force job
        runc run --bundle {bundle} job
        rm -r {root}"""
    profile = sandbox.record_during(script, "--container", "job", *sandbox.often)
    assert profile.function("burn")["total_ns"] == profile.about(0.6)
    assert [row["container"] for row in profile.summary["processes"] if row["comm"] == "work"] == [
        "job"
    ] * 2


def test_a_pod(sandbox, build):
    for id_, where in {
        "a": ("prod", "web", "app"),
        "b": ("prod", "web", "proxy"),
        "c": ("test", "web", "app"),
    }.items():
        sandbox.start_program(id_ * 64, build("split.c"), 600, annotations=pod_annotations(*where))
    profile = sandbox.record(
        "--pod", "prod/web", "-d", 0.5, "--group-by", "@namespace,@pod,@container"
    )
    assert {row["key"] for row in profile.summary["labels"]} == {
        f"@container={name}|@namespace=prod|@pod=web" for name in ("app", "proxy")
    }
    assert {(row["id"], row["pod"]) for row in profile.summary["containers"]} == {
        ("a" * 64, "web"),
        ("b" * 64, "web"),
    }
    assert "prod/web, test/web" in sandbox.profbpf("--pod", "web").stderr
    assert "(cccccccccccc, pod test/web)" in sandbox.profbpf("--container", "app").stderr
    assert (
        "pod test/web"
        in sandbox.record("--container", "containerd://ccc", "-d", "10ms").run["target"]
    )


def test_cri_o_s_state_files(sandbox, build):
    """The files are made here; only the container is real."""
    root = sandbox.make_root("crio", {"/app": build("split.c")})
    pid = sandbox.start(
        "hidden", sandbox.make_bundle(root, "/app", 600, cgroup=f"crio-{HEX_ID}.scope")
    )
    sandbox.run("rm", "-r", "/run/runc")
    home = f"/run/containers/storage/overlay-containers/{HEX_ID}/userdata"
    keys = {"container.name": "api\x1b[2J", "pod.name": "shop-1", "pod.namespace": "prod"}
    annotations = {f"io.kubernetes.{key}": value for key, value in keys.items()}
    sandbox.write(f"{home}/config.json", json.dumps({"annotations": annotations}))
    sandbox.write(f"{home}/pidfile", str(pid))
    profile = sandbox.record("--pod", "prod/shop-1", "-d", 0.3)
    assert containers_of(profile)["api\x1b[2J"]["id"] == HEX_ID
    assert "\x1b" not in sandbox.profbpf("report", "run.pbpf").stdout

    sandbox.run("chown", "-R", "nobody", home)
    assert "none is found" in sandbox.profbpf("--pod", "prod/shop-1").stderr
    assert list(containers_of(sandbox.record("-p", pid, "-d", 0.3))) == [HEX_ID[:12]]


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_link_to_a_debug_file_stays_inside_the_container(sandbox, build, is_inside):
    program = build("split.c", "-Wl,--build-id=0xab12cd34")
    root = sandbox.make_root("app", {"/app": program})
    subprocess.run(["strip", root / "app"], check=True)
    link = root / "usr/lib/debug/.build-id/ab/12cd34.debug"
    link.parent.mkdir(parents=True)
    link.symlink_to(program)
    if is_inside:
        sandbox.make_root("app", {str(program): program})
    sandbox.start("app", sandbox.make_bundle(root, "/app", 600))
    profile = sandbox.record("--container", "app", "-d", 0.3)
    assert modules_of(profile, "burn") == ({"app"} if is_inside else set())
    profile.assert_complete()


def test_containers_of_one_image_share_its_tables(sandbox, build):
    image = sandbox.make_root("image", {"/app": build("split.c")})
    for name in ("one", "two"):
        root = sandbox.directory / name / "rootfs"
        for directory in (root, root.with_name("upper"), root.with_name("work")):
            directory.mkdir(parents=True)
        layers = f"lowerdir={image},upperdir={root.parent}/upper,workdir={root.parent}/work"
        sandbox.run("mount", "-t", "overlay", "overlay", "-o", layers, root)
        sandbox.start(name, sandbox.make_bundle(root, "/app", 600))
    profile = sandbox.record("--container", "one", "--container", "two", "-d", 0.5, "--verbose")
    assert len(containers_of(profile)) == 2 and profile.summary["functions"][0]["name"] == "burn"
    profile.assert_complete()
    assert profile.process.stderr.count("/app: DWARF opened") == 1


def test_from_a_container_that_shares_the_host_s_pids(sandbox, build):
    sandbox.start_program("shop", build("split.c"), 600)
    root = sandbox.make_root("agent", {"/profbpf": sandbox.program})
    arguments = [
        "--container",
        "shop",
        "--off-cpu",
        "-d",
        0.5,
        "--format",
        "json",
        "-o",
        "/run.pbpf",
    ]
    path = sandbox.make_bundle(root, "/profbpf", *arguments) / "config.json"
    config = json.loads(path.read_text())
    granted = [f"CAP_{name.upper()}" for name in CAPABILITIES.split(",")]
    config["process"]["capabilities"] = dict.fromkeys(
        ["bounding", "effective", "permitted"], granted
    )
    config["linux"]["namespaces"] = [{"type": "mount"}]
    config["mounts"] += [
        {"destination": shared, "source": shared, "options": ["rbind", "ro"]}
        for shared in ("/sys", "/run/runc")
    ]
    path.write_text(json.dumps(config))
    summary = json.loads(sandbox.run("runc", "run", "--bundle", root.parent, "agent"))
    assert summary["functions"][0]["name"] == "burn" and summary["containers"][0]["name"] == "shop"


def test_a_cgroup_from_a_nested_pid_namespace(host, build):
    with own_cgroup(host) as cgroup:
        inside = f"{cgroup.run(build('waits.c'), 'naps', 600)} >/dev/null & sleep 0.1"
        recording = host.recording_command("--cgroup", cgroup.directory, "--off-cpu", "-d", 1)
        nested = words(
            "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", f"{inside}; {recording}"
        )
        profile = host.results(
            host.shell(f"{cgroup.run(build('split.c'), 600)} >/dev/null 2>&1 & {nested}")
        )
    assert [(row["pid"], row["comm"]) for row in profile.summary["processes"]] == [(2, "waits")]
    assert profile.summary["blocks"][0]["name"] == "long_nap"


def confined(capabilities):
    listed = ",".join(f"+{name}" for name in capabilities)
    user = "--reuid 65534 --regid 65534 --clear-groups"
    return f"setpriv {user} --inh-caps {listed} --ambient-caps {listed}"


@pytest.fixture
def public(sandbox):
    """A copy of the program and a directory that any user can reach."""
    sandbox.run("install", "-d", "-m", "777", "/run/public")
    sandbox.run("cp", sandbox.program, "/run/public")
    return "cd /run/public;"


def test_capabilities_in_place_of_root(sandbox, public, build):
    sandbox.start_program("shop", build("waits.c"), "hung", 600, 1)
    command = "./profbpf --container shop --type off_cpu -d 0.5 -o - --output-format folded"
    shown = sandbox.shell(f"{public} {confined(CAPABILITIES.split(','))} {command}")
    assert shown.returncode == 0, shown.stderr
    assert "stuck_on_lock;wait_for_lock" in shown.stdout and "do_futex_[k]" in shown.stdout
    assert "[incomplete]" not in shown.stdout


@pytest.mark.parametrize("missing", CAPABILITIES.split(",")[:-1])
def test_a_missing_capability_is_named(sandbox, public, build, missing):
    pid = sandbox.start_program("shop", build("split.c"), 600)
    others = [name for name in CAPABILITIES.split(",") if name != missing]
    shown = sandbox.shell(f"{public} {confined(others)} ./profbpf -p {pid} -d 0.2")
    assert f"CAP_{missing.upper()}" in shown.stderr + shown.stdout


def test_two_capabilities_for_a_program_of_one_s_own(sandbox, public, build):
    sandbox.run("cp", build("split.c"), "/run/public")
    command = "./profbpf --format json --summary run.json -- ./split 0.3 >/dev/null && cat run.json"
    shown = sandbox.shell(f"{public} {confined(['bpf', 'perfmon'])} {command}")
    assert json.loads(shown.stdout)["functions"][0]["name"] == "burn", shown.stderr
