"""Real containers, in a corner of the machine where no other can be seen."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

from harness.architectures import with_libraries
from harness.cgroups import remove_cgroups, unique_name
from harness.machines import Host, words

RUNTIME_DIRECTORIES = "/run /var/lib/docker /var/lib/containerd /var/lib/containers /etc/docker"


class Sandbox(Host):
    """Its commands have their own network, and their own directories for the runtimes' state."""

    def __init__(self, host, holder):
        super().__init__(host.directory, host.program)
        self.entry = ["nsenter", "-t", holder, "-m", "-n", f"--wd={host.directory}"]
        self.cgroup_name = unique_name()

    def spawn(self, *command, **options):
        return super().spawn(*self.entry, *command, **options)

    def run(self, *command):
        done = self.shell(words(*command))
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def make_root(self, name, files):
        """A root directory. `files` gives the program for each path; its libraries come too."""
        root = self.directory / name / "rootfs"
        libraries = {
            path: path for program in files.values() for path in with_libraries(program)[1:]
        }
        for path, source in (libraries | files).items():
            target = root / path.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
        return root

    def make_bundle(self, root, *command, annotations=None, cgroup=None):
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "annotations": annotations or {},
            "process": {"args": list(map(str, command)), "cwd": "/", "user": {"uid": 0, "gid": 0}},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}],
            "linux": {
                "cgroupsPath": f"/{self.cgroup_name}/{cgroup or root.parent.name}",
                "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")],
            },
        }
        (root.parent / "config.json").write_text(json.dumps(config))
        return root.parent

    def start(self, name, bundle, runtime="runc"):
        """Returns the PID of its first process, once that runs the bundle's command."""
        command = words(runtime, "run", "--detach", "--bundle", bundle, "--pid-file", "pid", name)
        assert self.shell(f"{command} >/dev/null 2>log").returncode == 0, self.read("log")
        return int(self.read("pid"))

    def start_program(self, name, program, *arguments, **settings):
        root = self.make_root(name, {"/app": program})
        return self.start(name, self.make_bundle(root, "/app", *arguments, **settings))

    def write(self, path, text):
        """A file that only the sandbox sees."""
        self.run("mkdir", "-p", Path(path).parent)
        self.run("sh", "-c", 'printf %s "$1" >"$0"', path, text)


@contextlib.contextmanager
def sandbox_on(host):
    script = f"""
        for directory in {RUNTIME_DIRECTORIES}; do
            [ ! -d $directory ] || mount -t tmpfs tmpfs $directory || exit
        done
        echo ready
        exec sleep 600"""
    alone = ["unshare", "--mount", "--net", "sh", "-c", script]
    with host.spawn(*alone, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        sandbox = Sandbox(host, holder.pid)
        try:
            yield sandbox
        finally:
            name = sandbox.cgroup_name
            remove_cgroups(host, f"/sys/fs/cgroup/{name} /sys/fs/cgroup/*/{name}")


def pod_annotations(namespace, pod, container):
    """As containerd's Kubernetes plugin writes them."""
    return {
        "io.kubernetes.cri.sandbox-namespace": namespace,
        "io.kubernetes.cri.sandbox-name": pod,
        "io.kubernetes.cri.container-name": container,
    }
