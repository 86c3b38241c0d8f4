"""What a user sees: the summary, the files, the errors and the exit status."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from harness import ROOT
from harness.machines import words
from harness.users import AS_NOBODY, NOBODY, UNDER_SUDO
from harness.waiting import wait_until


def assert_one_line(process, status, *phrases):
    assert (process.returncode, process.stdout) == (status, ""), process.stderr
    assert process.stderr.startswith("profbpf: ") and process.stderr.count("\n") == 1
    for phrase in phrases:
        assert phrase in process.stderr


def test_the_main_job(host, build):
    with host.workload(build("split.c"), 60) as target:
        shown = host.profbpf("-p", target.pid, "-d", "700ms")
    assert shown.returncode == 0
    assert re.search(r"by self time.*\n.*\n +\d+\.\d%.* burn +split\n", shown.stdout)
    assert re.search(r"by total time[^$]* sixty +split\n[^$]* thirty +split\n", shown.stdout)
    assert re.search(r"call paths.*\n.*main > sixty > burn\n", shown.stdout)
    assert "100.0% complete" in shown.stdout and "Lost: nothing" in shown.stdout

    [recording] = host.directory.iterdir()
    assert re.fullmatch(r"profbpf-split-\d{8}-\d{6}\.pbpf", recording.name)
    started, saved, suggested = shown.stderr.splitlines()
    assert started.startswith(f"Profiling split (PID {target.pid}) at 499 Hz")
    assert saved == f"Saved {recording.name}"
    assert host.profbpf("report", recording).stdout == shown.stdout
    assert host.shell(suggested.replace("Next: profbpf", str(host.program))).returncode == 0


def test_the_json_keys(host, build):
    with host.workload(build("split.c"), 60) as target:
        shown = host.profbpf("record", "-p", target.pid, "-d", 0.5, "-F", 199, "--format", "json")
    summary = json.loads(shown.stdout)
    run = summary["run"]
    assert summary["version"] == 1
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", run["start_time"])
    assert 0.5e9 <= run["duration_ns"] < 1e9 and run["frequency_hz"] == 199
    assert run["complete_stacks"] == run["samples"] > 0
    assert (run["lost_events"], run["truncated"], run["estimated"]) == (0, False, [])
    assert {"name", "module", "self_ns", "total_ns"} <= set(summary["functions"][0])
    process = {"pid": target.pid, "comm": "split", "container": None, "cpu_ns": run["cpu_ns"]}
    assert process.items() <= summary["processes"][0].items()


def test_only_what_was_asked_for_is_written(host, build):
    options = ["-o", "a.folded", "-o", "b.pprof", "--summary", "c", "--format", "json", "--top", 2]
    shown = host.profbpf(*options, "--view", "functions", "--", build("shapes.c"), "leaf", 0.1)
    assert shown.stdout == "ready\n"
    assert sorted(os.listdir(host.directory)) == ["a.folded", "b.pprof", "c"]
    summary = json.loads(host.read("c"))
    assert len(summary["functions"]) == 2 and "processes" not in summary


def test_an_export_can_take_standard_output(host, build):
    with host.workload(build("split.c"), 60) as target:
        shown = host.profbpf("-p", target.pid, "-d", 0.3, "-o", "-", "--output-format", "folded")
    assert all(re.fullmatch(r"_start;.* \d+", line) for line in shown.stdout.splitlines())
    assert shown.stdout


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_the_command_s_status_is_ours(host, script, status):
    assert host.profbpf("--", "sh", "-c", script).returncode == status


def test_the_command_inherits_nothing_of_ours(host):
    script = "ls /proc/self/fd; ulimit -n; grep -E '^Sig(Blk|Ign)' /proc/self/status; cat"
    before = "ulimit -Sn 500; echo input |"
    alone = host.shell(f"{before} {words('sh', '-c', script)}")
    profiled = host.profbpf("--summary", "/dev/null", "--", "sh", "-c", script, before=before)
    assert profiled.stdout == alone.stdout and "input" in alone.stdout


def test_a_command_outlives_the_duration(host):
    shown = host.profbpf("-d", 0.2, "--", "sh", "-c", "sleep 1.5; echo done; exit 5")
    assert shown.returncode == 5 and shown.stdout.endswith("done\n")
    assert "Waiting for sh" in shown.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_run_in_good_order(host, build, stop):
    with host.workload(build("split.c"), 60) as target, host.profiling("-p", target.pid) as profbpf:
        time.sleep(0.3)
        profbpf.send_signal(stop)
        assert host.finish(profbpf).samples > 0
        assert target.poll() is None


def test_under_nohup_a_hangup_does_not_end_the_run(host, build):
    with (
        host.workload(build("split.c"), 60) as target,
        host.profiling("-p", target.pid, before="trap '' HUP;") as profbpf,
    ):
        profbpf.send_signal(signal.SIGHUP)
        time.sleep(0.5)
        assert profbpf.poll() is None
        profbpf.terminate()
        assert host.finish(profbpf).samples > 0


def test_the_progress_line_and_ctrl_c(host, build):
    def tmux(*arguments):
        return host.shell(words("tmux", "-S", "socket", *arguments)).stdout

    with host.workload(build("split.c"), 60) as target:
        script = f"trap : INT; {host.command_line('-p', target.pid)}; echo status $?; sleep 60"
        tmux("new-session", "-d", "-x", 100, "-y", 100, "sh", "-c", script)
        try:
            wait_until(
                lambda: re.search(r"s, \d+ samples, .* complete", tmux("capture-pane", "-p"))
            )
            tmux("send-keys", "C-c")
            wait_until(lambda: "status 0" in tmux("capture-pane", "-p"))
            screen = tmux("capture-pane", "-p")
        finally:
            tmux("kill-server")
    assert "main > sixty > burn" in screen and "of stacks complete" not in screen


def test_under_sudo_the_command_and_the_files_are_the_user_s(public):
    options = ["-o", "a.pbpf", "-o", "b.folded", "--summary", "c"]
    shown = public.profbpf(*options, "--", "sh", "-c", "id -u; id -G", before=UNDER_SUDO)
    assert shown.stdout.split() == [str(NOBODY.pw_uid), str(NOBODY.pw_gid)]
    for name in ("a.pbpf", "b.folded", "c"):
        assert (public.directory / name).stat().st_uid == NOBODY.pw_uid
    assert public.profbpf("report", "a.pbpf", before=AS_NOBODY).returncode == 0


WRONG_USAGE = {
    "": "-p PID",
    "--frobnicate": "unknown option '--frobnicate'",
    "-p 1 -xyz": "unknown option '-xyz'",
    "-p": "-p needs a value",
    "-p nginx": "pgrep",
    "-p 0": "process IDs",
    "-p 1 -- true": "not both",
    "--children -- true": "needs -p",
    "--": "no command",
    "./program": "put -- before it",
    "-d soon -- true": "such as 10",
    "-d 0 -- true": "such as 10",
    "-F 0 -- true": "from 1 to",
    "--format xml -- true": "json",
    "--view nothing -- true": "functions",
    "-o out.txt -- true": "--output-format",
    "-o a.pbpf -o a.pbpf -- true": "twice",
    "--debug-dir nowhere -- true": "No such file",
    "report": "needs a file",
}


@pytest.mark.parametrize("arguments", WRONG_USAGE)
def test_wrong_usage(host, arguments):
    assert_one_line(host.profbpf(*arguments.split()), 2, WRONG_USAGE[arguments], "--help")
    assert not os.listdir(host.directory)


FAILURES = {
    "-p 4194305": "no process 4194305",
    "-- no-such-program": "not found in PATH",
    "-- /etc/passwd": "Permission denied",
    "-o missing/a.pbpf -- touch ran": "missing/a.pbpf: No such file or directory",
    "-o a.pbpf -o /proc/b.folded -- touch ran": "cannot write /proc/b.folded",
    "--summary . -- touch ran": "Is a directory",
    "--debuginfod -- touch ran": "DEBUGINFOD_URLS",
}


@pytest.mark.parametrize("arguments", FAILURES)
def test_failures_come_before_any_work(host, arguments):
    shown = host.profbpf(*arguments.split(), before="DEBUGINFOD_URLS=")
    assert_one_line(shown, 1, FAILURES[arguments])
    assert not os.listdir(host.directory)


def test_a_zombie(host):
    with host.spawn("true") as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        assert_one_line(host.profbpf("-p", zombie.pid), 1, "already exited")


def test_without_root(public):
    assert_one_line(public.profbpf("--", "true", before=AS_NOBODY), 1, "sudo")
    shown = public.profbpf("doctor", before=AS_NOBODY)
    assert shown.returncode == 1 and re.search(r"FAILED +privileges .*sudo", shown.stdout)


def test_without_btf(host):
    hide = "unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf; exec \"$@\"' -"
    (host.directory / "kept.pbpf").write_text("earlier")
    assert_one_line(host.profbpf("-o", "kept.pbpf", "--", "true", before=hide), 1, "DEBUG_INFO_BTF")
    assert os.listdir(host.directory) == ["kept.pbpf"] and host.read("kept.pbpf") == "earlier"


def test_in_a_user_namespace(host):
    shown = host.profbpf("--", "true", before="unshare --user --map-root-user")
    assert_one_line(shown, 1, "user namespace", "host's root")


def test_no_link_that_another_user_planted_is_followed(public):
    (public.directory / "precious").write_text("keep")
    public.shell(f"{AS_NOBODY} sh -c 'ln -s precious a.pbpf; ln -s . dir; mkfifo b.folded'")
    for path in ("a.pbpf", "dir/c.pbpf", "b.folded"):
        assert_one_line(public.profbpf("-o", path, "--", "true"), 1, f"user {NOBODY.pw_uid}")
    assert public.read("precious") == "keep"

    public.shell("ln -s real.pbpf own.pbpf")
    assert public.profbpf("-o", "own.pbpf", "--", "true").returncode == 0
    assert (public.directory / "real.pbpf").is_file()


def test_a_failed_write_still_leaves_the_summary(host, build):
    shown = host.profbpf("-o", "/dev/full", "--output-format", "pbpf", "--", build("split.c"), 0.3)
    assert shown.returncode == 1 and "No space left on device" in shown.stderr
    assert "main > sixty > burn" in shown.stdout


@pytest.mark.core
def test_doctor(machine, build):
    start = machine.starting(build("waits.c", "-s"), ["hung", 600, 0])
    shown = machine.shell(f"{start}; {machine.command_line('doctor')} -p $target")
    assert shown.returncode == 0, shown.stdout
    assert re.search(r"ok +unwinding +in BPF\n", shown.stdout)
    assert re.search(r"limited +waits +stacks by .eh_frame; .*debug package", shown.stdout), (
        shown.stdout
    )


@pytest.mark.parametrize("command", [[], ["record"], ["report"], ["doctor"]])
def test_help(host, command):
    shown = subprocess.run([host.program, *command, "--help"], capture_output=True, text=True)
    assert shown.returncode == 0 and shown.stdout.startswith("Usage: profbpf")
    assert "{" not in shown.stdout


COMMANDS = ["record", "report", "diff", "top", "dump", "doctor", "daemon", "ctl"]


def completions(host, command, word):
    shown = host.profbpf(command, f"--completions={word}")
    assert (shown.returncode, shown.stderr) == (0, "")
    return shown.stdout.splitlines()


def completed_by_bash(host, typed):
    """What Tab offers at the end of "profbpf TYPED"."""
    script = """. "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        registered=($(complete -p profbpf))
        "${registered[-2]}" "$1"; echo "${COMPREPLY[@]}"
    """
    completion = ROOT / "packaging/completion.bash"
    shown = host.shell(
        words("bash", "-c", script, "bash", completion, host.program, *typed.split(" "))
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    return shown.stdout.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_completion_offers_the_options_in_the_help(host, command):
    in_help = re.findall(r"^  (?:-., |    )(--[a-z-]+)", host.profbpf(command, "-h").stdout, re.M)
    offered = completions(host, command, "-")
    assert len(in_help) > 3 and sorted(offered) == sorted(in_help)
    assert completed_by_bash(host, f"{command} --") == offered


@pytest.mark.parametrize(
    ("command", "option"),
    [
        *[("record", o) for o in ("--unwinder", "--output-format", "--stream-format", "--type")],
        *[("report", o) for o in ("--format", "--view")],
        *[("diff", o) for o in ("--format", "--normalize")],
        ("daemon", "--push-format"),
        ("ctl", "--format"),
    ],
)
def test_completion_offers_the_values_that_an_option_takes(host, command, option):
    refusal = host.profbpf(command, f"{option}=nonsense").stderr
    taken = re.split(", | or ", re.search(" takes (.*), not 'nonsense'", refusal)[1])
    assert completions(host, command, option) == taken
    assert completed_by_bash(host, f"{command} {option} ") == taken


COMPLETED = {
    "": COMMANDS,
    "d": ["diff", "dump", "doctor", "daemon"],
    "--child": ["--children"],
    "--off": ["--off-cpu"],  # a feature's
    "report --off": [],
    "daemon --push-c": ["--push-ca", "--push-cert"],
    "diff --before": ["--before"],  # --before-from is only for HTTP
    "ctl add --cal": ["--calls"],
    "ctl add --win": [],  # a running daemon cannot change it
    "ctl re": ["resume", "remove"],
    "-d 1 --unwinder b": ["bpf"],
    "report a.pbpf --format j": ["json"],
    "report --summary ": [],  # which leaves it to the shell's file names
    "--alloc ": [],  # its mode would need an equals sign
    "--no-such-option ": [],
    "-- ls --": [],  # the command's own options
}


@pytest.mark.parametrize("typed", COMPLETED)
def test_completion_in_bash(host, typed):
    assert completed_by_bash(host, typed) == COMPLETED[typed]
    assert not os.listdir(host.directory)


def test_completion_of_targets_in_bash(host):
    assert str(os.getpid()) in completed_by_bash(host, f"-p {os.getpid()}")
    assert "uname" in completed_by_bash(host, "-- unam")
