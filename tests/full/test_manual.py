"""The README and docs/: their commands run, their options exist, and their links lead somewhere."""

import contextlib
import re
import shutil
import socket
import time

import pytest

from harness import ROOT
from harness.cgroups import own_cgroup
from harness.daemons import daemon_on
from harness.machines import Host, words
from harness.scenes import Scene

PAGES = {path: path.read_text() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
COMMANDS = ["record", "report", "diff", "top", "dump", "doctor", "daemon", "ctl"]
EXAMPLES = [
    found[1].strip()
    for text in PAGES.values()
    for block in re.findall(
        r"^```(?:sh)?\n(.*?)^```$", re.sub(r"```(?!sh)\w+\n[^`]*```", "", text), re.M | re.S
    )
    for found in re.finditer(
        r"^(?:\$ )?(?:sudo )?(?:build/)?profbpf ((?!top  ).*?)(?:  #.*)?$", block, re.M
    )
]
RECORDINGS = "run FILE old new a web1 web2 host"
HOUR = int(time.time()) // 3600
ZONE = f"TZ=XXX{HOUR % 24 - 12}"  # in which it is about noon
GATED = "before after main branch"  # these need enough samples, and calls
BRIEFLY = "-d 0.5"

# One worker runs them, on one stage.
pytestmark = pytest.mark.xdist_group("manual")


def a_night():
    """From just before 02:00 to 03:30."""
    scene = Scene(start_time=((HOUR - 10) * 3600 - 10) * 10**9)
    scene.process(0, 7, "shop")
    for second in range(0, 90 * 60, 10):
        scene.sample(1000 * second, ["main", "serve"])
    return scene


@pytest.fixture(scope="module")
def stage(tmp_path_factory, build):
    """A directory with every file that the examples name, and what to put for their stand-ins."""
    host, program = Host(tmp_path_factory.mktemp("manual")), build("manual.cpp")
    home = host.directory
    for name in ("tool", "server"):
        (home / name).write_text(f"#!/bin/sh\nexec {program} 0.3\n")
        (home / name).chmod(0o755)
    (home / "Makefile").write_text("all:\n\t./tool\n")
    (home / "app.py").write_text("sum(range(10**7))\n")
    (home / "headers").write_text("Authorization: Bearer example\n")
    a_night().save(home / "server.pbpf")
    (home / "night").mkdir()
    began = time.gmtime(a_night().start_time // 10**9)
    a_night().save(home / time.strftime("night/profbpf-%Y%m%dT%H%M%S.000000000Z.pbpf", began))
    with (
        own_cgroup(host) as cgroup,
        host.workload("sh", "-c", f"exec {cgroup.run(program, 600)}") as target,
        socket.socket() as deaf,
    ):
        deaf.bind(("127.0.0.1", 0))
        host.profbpf("-p", target.pid, "--off-cpu", "-d", 1, "-o", "b.pbpf", "-o", "cpu.pprof")
        for name in RECORDINGS.split():
            shutil.copy(home / "b.pbpf", home / f"{name}.pbpf")
        host.profbpf("-F", 9999, "--calls", "handle_request", "-o", "gated.pbpf", "--", program, 2)
        # The tests of containers have real ones, and only those in QEMU watch a whole host.
        yield (
            host,
            {
                r'(?<=-p )(1234|PID|"\$\(pgrep \w+\)")': str(target.pid),
                r"-a\b(?!-)(?<!\w-a)|--(container|pod|cgroup) \S+": f"--cgroup {cgroup.directory}",
                r"(?<!\S)-d \S+": BRIEFLY,
                r"--from 10s --to 20s": "--from 0.1s --to 0.9s",
                r"'(api.py:|axum_shop::)\*'|app::handle_order": "handle_request",
                r"@namespace=prod": "@comm=manual",
                r"/var/lib/profbpf": "night",
                r"/etc/profbpf/": "",
                r":7070": ":0",
                r"(?<=--push )\S+": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            },
        )


def adapt(example, stand_ins):
    for pattern, text in stand_ins.items():
        example = re.sub(pattern, text, example)
    command, _, rest = example.partition(" ")
    if command not in COMMANDS:
        command, rest = "record", example
    if command in ("record", "top", "daemon") and not re.search(r"-d |-- |--list\b", rest):
        rest = f"{BRIEFLY} {rest}"
    places = {"daemon": "--dir store --socket socket", "ctl": "--socket socket"}
    return command, f"{command} {places.get(command, '')} {rest}"


@pytest.mark.parametrize("example", EXAMPLES)
def test_example(stage, example):
    host, stand_ins = stage
    command, arguments = adapt(example, stand_ins)
    assert not {"-a", "--all"} & set(arguments.split()), "that would watch the whole host"
    # Anew for each, as other examples write brief runs under these names.
    for name in GATED.split():
        shutil.copy(host.directory / "gated.pbpf", host.directory / f"{name}.pbpf")
    script = f"{ZONE} no_proxy='*' {host.program} {arguments}"
    if command == "top":
        script = "(sleep 2; echo q) | " + words(
            "env", "TERM=xterm", "script", "-qec", script, "/dev/null"
        )
    with contextlib.ExitStack() as stack:
        if command == "ctl":
            stack.enter_context(daemon_on(host, *adapt("daemon -a", stand_ins)[1].split()[-2:]))
        done = host.shell(script)
    assert done.returncode == 0, done.stdout + done.stderr
    written = re.findall(r" -o (\S+)", arguments)
    assert done.stdout or written or command in ("daemon", "ctl")
    assert all((host.directory / name).stat().st_size for name in written)


def test_every_option_is_in_the_manual_and_none_is_made_up(host):
    helps = "".join(host.profbpf(command, "--help").stdout for command in COMMANDS)
    real = set(re.findall(r"^  (?:-., |    )(--[a-z-]+)", helps, re.M))
    spelt_short = set(re.findall(r"^  -., (--[a-z-]+)", helps, re.M))
    named = set(re.findall(r"(?<=`)--[a-z-]+", "".join(PAGES.values())))
    of_other_programs = {"--perf-basic-prof", "--debugger", "--privileged", "--static"}
    assert named - real <= of_other_programs
    assert not {o for o in real - spelt_short if o not in "".join(PAGES.values())}


def anchors_of(text):
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    def is_sound(page, link):
        name, _, anchor = link.partition("#")
        path = (page.parent / name).resolve() if name else page
        return path.exists() and (not anchor or anchor in anchors_of(PAGES[path]))

    links = [
        (p, link)
        for p, text in PAGES.items()
        for link in re.findall(r"\]\((?!http)([^) ]+)\)", text)
    ]
    assert len(links) > 100 and not [link for link in links if not is_sound(*link)]
