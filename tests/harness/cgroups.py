"""Cgroups of a test's own, of whichever version the machine has."""

import contextlib
import re
import uuid

from harness.machines import words


def unique_name():
    return f"profbpf-test-{uuid.uuid4().hex[:8]}"


def mount_of(machine, controller=None):
    """Version 1's for that controller if there is one, else version 2's."""
    mounts = machine.shell("cat /proc/mounts").stdout
    old = controller and re.search(rf"^\S+ (\S+) cgroup \S*\b{controller}\b", mounts, re.M)
    return (old or re.search(r"^\S+ (\S+) cgroup2 ", mounts, re.M))[1]


def remove_cgroups(machine, pattern):
    """Ends the processes in the cgroups that a shell pattern names, and removes all below them."""
    machine.shell(f"""
        for attempt in $(seq 100); do
            left=$(ls -d {pattern} 2>/dev/null) || [ -n "$left" ] || exit 0
            kill -9 $(find $left -name cgroup.procs -exec cat {{}} +)
            find $left -depth -type d -exec rmdir {{}} + || sleep 0.05
        done""")


class Cgroup:
    def __init__(self, machine, directory):
        self.machine, self.directory = machine, directory
        assert machine.shell(words("mkdir", "-p", directory)).returncode == 0

    def below(self, name):
        return Cgroup(self.machine, f"{self.directory}/{name}")

    def run(self, program, *arguments):
        """Shell text for a command that runs in it."""
        enter = f'echo $$ >{words(self.directory)}/cgroup.procs && exec "$@"'
        program = program if isinstance(program, str) else self.machine.install(program)
        return words("sh", "-c", enter, "sh", program, *arguments)

    def limit_cpu(self, quota_us):
        """Out of each 100 ms."""
        script = f"""cd {words(self.directory)}
            if [ -e cpu.cfs_quota_us ]; then echo {quota_us} >cpu.cfs_quota_us
            else echo +cpu >../cgroup.subtree_control && echo {quota_us} >cpu.max; fi"""
        assert self.machine.shell(script).returncode == 0

    def cpu_ns(self):
        """Version 2 counts this with or without its controller."""
        text = self.machine.shell(words("cat", f"{self.directory}/cpu.stat")).stdout
        return 1000 * int(re.search(r"usage_usec (\d+)", text)[1])


def throttled_times(text):
    """In ns, from copies of either version's cpu.stat."""
    found = re.findall(r"throttled_(usec|time) (\d+)", text)
    return [int(time) * (1000 if unit == "usec" else 1) for unit, time in found]


@contextlib.contextmanager
def own_cgroup(machine, controller=None):
    directory = f"{mount_of(machine, controller)}/{unique_name()}"
    try:
        yield Cgroup(machine, directory)
    finally:
        remove_cgroups(machine, directory)
