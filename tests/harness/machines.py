"""Where a test's commands run: on this machine, or (guests.py) on another kernel."""

import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path

from harness import PROFBPF
from harness.bounds import Between
from harness.measurements import Measurements
from harness.profiles import Profile

TIMEOUT = 120
# For spawn(): a workload then holds still until it is sent a line.
HELD = {
    "env": os.environ | {"WAIT_FOR_INPUT": "1"},
    "stdin": subprocess.PIPE,
    "stdout": subprocess.PIPE,
}


def words(*arguments):
    return " ".join(shlex.quote(str(argument)) for argument in arguments)


def stolen_and_busy_ticks():
    user, nice, system, _, _, irq, softirq, stolen = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    return stolen, user + nice + system + irq + softirq


def await_cpu(pid, seconds, pause=0.05):
    """Shell text that waits until a process has used so much more CPU time, or has ended. A run
    that lasts as long has as many samples on a busy machine as on an idle one."""
    return f"""
        ticks() {{ read -r stat </proc/$1/stat && set -- ${{stat##*) }} && [ $1${{18}} != Z1 ] &&
            now=$((${{12}} + ${{13}})); }}
        ticks {pid} && end=$((now + {round(seconds * 100)}))
        while ticks {pid} && [ $now -le $end ]; do sleep {pause}; done 2>/dev/null"""


class Machine:
    """Subclasses give shell(), read(), install() and clock_error()."""

    program = PROFBPF
    slowness = 1  # how many times longer a workload must run to give as sure a result
    hurry = stop_hurrying = ":"  # shell text for before and after profbpf gets ready
    pause = 0.02  # between two looks of a script that waits
    often = ("-F", 4999)  # for many samples in a short run

    def profbpf(self, *arguments, before=""):
        """Runs profbpf in the test's own directory. `before` is shell text to put in front."""
        return self.shell(f"{before} {self.command_line(*arguments)}")

    def command_line(self, *arguments):
        return words(
            *[self.install(a) if isinstance(a, Path) else a for a in (self.program, *arguments)]
        )

    def recording_command(self, *arguments):
        """Shell text that records into the files which results() reads, and into run.pbpf."""
        files = ["--summary", "run.json", "-o", "run.folded", "-o", "run.pbpf"]
        return self.command_line("--format", "json", *files, *arguments)

    def results(self, process, status=0):
        assert process.returncode == status, process.stderr
        return Profile(self.read("run.json"), self.read("run.folded"), process, self.clock_error())

    def measured(self):
        """What the workloads have measured of themselves, since record() or trace() began."""
        return Measurements(self.read("measured"))

    def record(self, *arguments, before="", status=0):
        script = f"rm -f measured; {before} {self.recording_command(*arguments)}"
        return self.results(self.shell(script), status)

    def record_during(self, script, *options, before="", target=""):
        """Profiles for as long as some shell text runs. `target` is shell text too."""
        return self.results(
            self.shell(f"""rm -f messages; {before}
            {self.recording_command(*options)} {target} 2>messages &
            profiler=$!
            {self.hurry}
            until grep -qs ^Profiling messages || ! kill -0 $profiler; do sleep {self.pause}; done
            {self.stop_hurrying}
            ({script}) >/dev/null
            kill $profiler 2>/dev/null
            wait $profiler
            status=$?
            cat messages >&2
            exit $status""")
        )

    def record_for(self, cpu, pid, *options):
        """Profiles until a process has used so many seconds of CPU time. It is the target, unless
        the options name containers or cgroups."""
        has_target = {"--container", "--pod", "--cgroup"} & set(options)
        return self.record_during(await_cpu(pid, cpu), *options, *["-p", pid] * (not has_target))

    def awaiting_the_end(self):
        return f"while kill -0 $profiler 2>/dev/null; do sleep {self.pause}; done"

    def starting(self, program, arguments):
        """Shell text that starts a workload as $target, and waits until it has printed a line."""
        return f"""
            rm -f measured ready input; mkfifo ready input; exec 4<>input
            {words(self.install(program), *arguments)} <input >ready &
            target=$!
            trap 'kill $target 2>/dev/null' EXIT
            exec 5<ready; read line <&5; rm ready input"""

    def attach(self, program, arguments, *options, cpu=None):
        """Starts a workload and profiles it, if `cpu` is given for so many seconds of its time."""
        wait = await_cpu("$target", cpu, self.pause) if cpu else self.awaiting_the_end()
        start = self.starting(program, arguments)
        return self.record_during(wait, *options, before=start, target="-p $target")

    def attach_held(self, program, arguments, *options):
        """Profiles all that a workload does after await_release(). The run ends with it."""
        start = f"export WAIT_FOR_INPUT=1; {self.starting(program, arguments)}"
        release = f"echo >&4; cat <&5; {self.awaiting_the_end()}"
        return self.record_during(release, *options, before=start, target="-p $target")


class Host(Machine):
    def __init__(self, directory, program=PROFBPF):
        self.directory = Path(directory)
        self.program = program
        self.ticks_at_start = stolen_and_busy_ticks()

    def clock_error(self):
        """What a hypervisor takes from a task is sampled, but is not on the task's own clock."""
        now = stolen_and_busy_ticks()
        stolen, busy = (a - b for a, b in zip(now, self.ticks_at_start, strict=True))
        return Between(1, 1 + stolen / max(busy, 1))

    def install(self, path):
        return path

    def read(self, name):
        return (self.directory / name).read_text()

    def shell(self, script):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.spawn("sh", "-c", script, **pipes) as process:
            out, err = process.communicate(timeout=TIMEOUT)
        return subprocess.CompletedProcess(script, process.returncode, out, err)

    @contextlib.contextmanager
    def spawn(self, *command, **options):
        """A process in the test's directory. It and all that it started end with the block."""
        defaults = {"stdin": subprocess.DEVNULL, "text": True, "errors": "backslashreplace"}
        with subprocess.Popen(
            [str(word) for word in command],
            cwd=self.directory,
            start_new_session=True,
            **defaults | options,
        ) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    @contextlib.contextmanager
    def workload(self, *command):
        """A workload that has printed its first line."""
        with self.spawn(*command, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            yield process

    @contextlib.contextmanager
    def profiling(self, *arguments, before=""):
        """profbpf in the background, once it has said that it is profiling."""
        script = f"{before} exec {self.recording_command(*arguments)}"
        with self.spawn("sh", "-c", script, stderr=subprocess.PIPE) as process:
            line = process.stderr.readline()
            assert line.startswith("Profiling "), line
            yield process

    def finish(self, process, status=0):
        """Waits for what profiling() started."""
        err = process.communicate(timeout=TIMEOUT)[1]
        return self.results(subprocess.CompletedProcess("", process.returncode, "", err), status)
