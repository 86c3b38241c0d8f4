"""Where a test's commands run: on this machine, or (guests.py) on another kernel."""

import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path

from harness import PROFBPF
from harness.profiles import Profile

TIMEOUT = 120
# For spawn(): shapes.c then holds still until it is sent a line.
HELD = {
    "env": os.environ | {"WAIT_FOR_INPUT": "1"},
    "stdin": subprocess.PIPE,
    "stdout": subprocess.PIPE,
}


def words(*arguments):
    return " ".join(shlex.quote(str(argument)) for argument in arguments)


class Machine:
    """Subclasses give shell(), read() and install()."""

    program = PROFBPF
    slowness = 1  # how many times longer a workload must run to give as sure a result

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
        return Profile(self.read("run.json"), self.read("run.folded"), process)

    def record(self, *arguments, before="", status=0):
        return self.results(self.shell(f"{before} {self.recording_command(*arguments)}"), status)

    def record_during(self, script, *options, before=""):
        """Profiles for as long as some shell text runs."""
        return self.results(
            self.shell(f"""{before}
            {self.recording_command(*options)} 2>messages &
            profiler=$!
            until grep -qs ^Profiling messages || ! kill -0 $profiler; do sleep 0.02; done
            ({script}) >/dev/null
            kill $profiler
            wait $profiler
            status=$?
            cat messages >&2
            exit $status""")
        )

    def attach(self, program, arguments, *options):
        """Starts a workload, and profiles it once it has printed a line."""
        script = f"""
            mkfifo ready
            {words(self.install(program), *arguments)} >ready &
            read line <ready
            rm ready
            {self.recording_command(*options)} -p $!
            status=$?
            kill $! 2>/dev/null
            exit $status"""
        return self.results(self.shell(script))


class Host(Machine):
    def __init__(self, directory, program=PROFBPF):
        self.directory = Path(directory)
        self.program = program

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
