"""profbpf top, in a real terminal."""

import os
import re
import shutil
import signal

import pytest

from harness import WORKLOADS
from harness.bounds import share
from harness.terminals import Terminal


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.close()


@pytest.fixture
def split(host, build):
    with host.workload(build("split.c"), 120) as process:
        yield process


def start(terminal, host, *arguments, before=""):
    """Runs top so that its PID, its status and the terminal's settings can be seen."""
    (host.directory / "run").write_text(
        f"echo $$ >pid; exec env {before} {host.command_line('top', *arguments)}"
    )
    terminal.run('trap : INT; stty -g >found; sh run; echo "status=$?"; stty -g >left; echo do""ne')


def finish(terminal, host, status=0):
    # As a whole line, since the name of a kernel function in the table may hold the word.
    screen = terminal.wait_for("\ndone\n")
    assert f"status={status}\n" in screen
    assert host.read("left") == host.read("found")
    assert terminal.show("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}") == "0 1 0"
    return screen


def rows(screen):
    """The table's rows, each as its words."""
    return [line.split() for line in screen.splitlines() if re.match(r" +<?[\d.]+%", line)]


def names(screen):
    return [row[-2] for row in rows(screen)]


def samples(screen):
    found = re.search(r"([\d,]+) samples", screen)
    return int(found[1].replace(",", "")) if found else 0


def seconds(screen):
    found = re.search(r"(?:Last|All) ([\d.]+) s", screen)
    return float(found[1]) if found else 0


def test_browsing(terminal, host, split):
    start(terminal, host, "-p", split.pid, *host.often)
    screen = terminal.wait_for(lambda screen: samples(screen) > 1500)
    assert f"split (PID {split.pid}) at 4999 Hz" in screen
    assert "of stacks complete, nothing lost" in screen
    assert names(screen)[0] == "burn"

    terminal.press("Enter")
    callers = rows(terminal.wait_for("Callers of burn"))
    assert [row[-2] for row in callers] == ["sixty", "thirty", "ten"]
    assert [float(row[0][:-1]) for row in callers] == [
        share(part, 1500) * 100 for part in (0.6, 0.3, 0.1)
    ]
    terminal.press("Down", "Enter")
    assert names(terminal.wait_for("Callers of thirty")) == ["main"]
    terminal.press("Escape")
    terminal.wait_for("Callers of burn")
    terminal.press("Escape")
    terminal.wait_for("SELF ▼")

    terminal.press("s")
    totals = [
        float(re.findall(r"[\d.]+(?=%)", " ".join(row))[1])
        for row in rows(terminal.wait_for("TOTAL ▼"))
    ]
    assert totals == sorted(totals, reverse=True)
    terminal.press("s", "S")
    listed = names(terminal.wait_for("FUNCTION ▼"))
    assert listed == sorted(listed, key=str.lower, reverse=True)

    terminal.type("/IX")
    assert "sixty" in names(terminal.wait_for("Filter: IX_"))
    terminal.type("tyq")
    terminal.wait_for("Nothing matches")
    terminal.press("BSpace", "Enter")
    assert names(terminal.wait_for("Filter: IXty ")) == ["sixty"]

    terminal.press("Tab")
    assert rows(terminal.wait_for("PATH"))[0][3:8] == ["burn", "<", "sixty", "<", "main"]
    terminal.press("Tab")
    assert rows(terminal.wait_for("PROCESS"))[0][3:] == [str(split.pid), "split"]
    terminal.press("?")
    terminal.wait_for("reverse the order")
    terminal.press("q")
    screen = finish(terminal, host)
    assert f"\nProfiling split (PID {split.pid})" in screen
    assert split.poll() is None


def test_waits(terminal, host, build):
    with host.workload(build("waits.c"), "pipe", 120) as process:
        start(terminal, host, "-p", process.pid, "--off-cpu")
        terminal.wait_for("3 blocks")
        terminal.press("3")
        terminal.wait_for(f"producer ({process.pid})")


def test_pause_and_reset(terminal, host, split):
    start(terminal, host, "-p", split.pid)
    terminal.wait_for(lambda screen: seconds(screen) > 1)
    terminal.press("p")
    paused = terminal.wait_for("PAUSED")
    host.shell("sleep 1.5")
    terminal.press("Tab", "BTab", "C-l")
    assert terminal.wait_for("FUNCTION") == paused
    terminal.press("p")
    resumed = terminal.wait_for(lambda screen: samples(screen) > samples(paused))
    terminal.press("r")
    terminal.wait_for(lambda screen: 0 < samples(screen) < samples(resumed) and "burn" in screen)


def test_old_activity_fades(terminal, host, build):
    with host.workload(build("phases.c"), 0.5, 120) as process:
        process.send_signal(signal.SIGSTOP)
        start(terminal, host, "-p", process.pid)
        terminal.wait_for("Waiting for the target to use the CPU")
        process.send_signal(signal.SIGCONT)
        terminal.wait_for("steady")
        terminal.wait_for("changing")
        process.send_signal(signal.SIGSTOP)
        terminal.wait_for(lambda screen: "steady" not in screen)
        process.send_signal(signal.SIGCONT)
        screen = terminal.wait_for(lambda screen: "changing" in screen and "steady" not in screen)
        assert seconds(screen) < 20
        terminal.press("w")
        assert "steady" in terminal.wait_for("All ")


def test_any_size(terminal, host, split):
    start(terminal, host, "-p", split.pid)
    terminal.wait_for("burn")
    for width, height in [(30, 3), (1, 1), (12, 2), (5, 40), (40, 8)]:
        terminal.resize(width, height)
        terminal.press("End", "PPage", "Home", "?", "?")
        host.shell("sleep 0.25")
    screen = terminal.wait_for(lambda screen: "burn" in screen and "q quit" in screen)
    assert len(rows(screen)[0]) == 4, "only shares fit"
    terminal.resize(120, 30)
    terminal.wait_for(lambda screen: "r reset" in screen.splitlines()[29])
    terminal.press("q")
    finish(terminal, host)


@pytest.mark.parametrize("locale, shown", [("C.UTF-8", "é日本"), ("C", r"\xc3\xa9\xe6")])
def test_names_stay_text(terminal, host, build, locale, shown):
    program = host.directory / "\x1b]2;x\aé日本%n"
    shutil.copy(build("split.c"), program)
    title = terminal.show("#{pane_title}")
    with host.workload(program, 120) as process:
        start(terminal, host, "-p", process.pid, before=f"LC_ALL={locale}")
        row = next(row for row in rows(terminal.wait_for("burn")) if "burn" in row)
        assert row[-1].startswith(rf"\x1b]2;x\x07{shown}")
        terminal.type("/日本語")
        terminal.wait_for("Nothing matches")
        terminal.press("BSpace")
        terminal.wait_for("burn")
    finish(terminal, host)
    assert terminal.show("#{pane_title}") == title


@pytest.mark.parametrize("ending", ["ctrl-c", "sigterm", "exit"])
def test_the_terminal_is_left_clean(terminal, host, split, ending):
    terminal.resize(100, 100)
    start(terminal, host, "-p", split.pid)
    terminal.wait_for("burn")
    if ending == "ctrl-c":
        terminal.press("C-c")
    else:
        os.kill(split.pid if ending == "exit" else int(host.read("pid")), signal.SIGTERM)
    assert ("Functions by self time" in finish(terminal, host)) == (ending == "exit")


def test_a_command_is_kept_off_the_terminal(terminal, host, build):
    terminal.resize(100, 100)
    script = f"cat; echo noise; echo noise >&2; {build('split.c')} 0.5; exit 7"
    start(terminal, host, "--", "sh", "-c", script)
    screen = finish(terminal, host, status=7)
    assert "burn" in screen
    assert "sh exited with status 7" in screen
    assert "noise" not in screen


def test_quitting_leaves_a_command_running(terminal, host, build):
    start(terminal, host, "--", build("split.c"), 20)
    terminal.wait_for("burn")
    terminal.press("q")
    screen = finish(terminal, host).replace("\n", "")
    os.kill(int(re.search(r"PID (\d+)\) is left running", screen)[1]), signal.SIGKILL)


def test_it_needs_a_capable_terminal(terminal, host):
    result = host.profbpf("top", "--", "touch", "ran")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "top needs a terminal" in result.stderr
    start(terminal, host, "--", "touch", "ran", before="TERM=dumb")
    assert "cannot draw on a terminal of type 'dumb'" in finish(terminal, host, status=1)
    assert not (host.directory / "ran").exists()


def test_calls_have_a_tab(terminal, host, build):
    with host.workload(build("calls.c"), "steady", 100) as target:
        start(terminal, host, "-p", target.pid, "--no-cpu", "--calls", "numbered")
        screen = terminal.wait_for(lambda screen: "numbered" in screen and "probes cost" in screen)
        assert "1 calls" in screen and "P99" in screen
        terminal.press("q")
        finish(terminal, host)


def test_stalls_have_a_tab(terminal, host):
    with host.workload("/usr/bin/python3", WORKLOADS / "tasks.py", "ticking") as target:
        start(terminal, host, "-p", target.pid, "--no-cpu", "--coro")
        assert "stay parked" not in terminal.wait_for("ticker")
        terminal.press("2")
        terminal.wait_for(lambda screen: "STALLS" in screen and "ticker" in screen)
        terminal.press("3")
        terminal.wait_for(lambda screen: "timer" in screen and "ticker" in screen)
        terminal.press("q")
        finish(terminal, host)
