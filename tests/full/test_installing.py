"""make install, uninstall and deb, and what they put in place."""

import re
import subprocess

import pytest

from harness import BUILD, ROOT
from harness.machines import words
from harness.users import AS_NOBODY

COMMANDS = ["record", "report", "diff", "top", "dump", "doctor", "daemon", "ctl"]
SETTINGS = "etc/profbpf/profbpf.conf"
UNIT = "lib/systemd/system/profbpf.service"

# They run make in the checkout, so they take turns.
pytestmark = pytest.mark.xdist_group("make")


def make(*words):
    subprocess.run(["make", "-sC", ROOT, f"BUILD={BUILD.relative_to(ROOT)}", *words], check=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """That of the package, unpacked."""
    root = tmp_path_factory.mktemp("unpacked")
    make("deb")
    subprocess.run(
        ["dpkg-deb", "--raw-extract", *BUILD.glob("profbpf_*.deb"), root / "all"], check=True
    )
    return root / "all/usr"


def test_the_packaged_program_finds_its_library(host, prefix, build):
    host.program = prefix / "bin/profbpf"
    profile = host.record("--alloc=sampled", "--", build("blocks.c", "-D_GNU_SOURCE"), "leak")
    assert (
        "LD_PRELOAD" not in profile.process.stderr
        and "beside profbpf" not in profile.process.stderr
    )
    assert profile.summary["allocations"]
    assert re.search(r"^Depends: .*libbpf1", (prefix.parent / "DEBIAN/control").read_text(), re.M)


def test_the_package_has_its_settings_in_etc(prefix):
    assert (prefix.parent / SETTINGS).is_file() and not (prefix / "etc").exists()
    assert f"=/usr/bin/profbpf daemon --config /{SETTINGS}\n" in (prefix / UNIT).read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_manuals_and_completion_have_every_option(host, prefix, command):
    options = re.findall(
        r"^  (?:-., |    )(--[a-z-]+)", host.profbpf(command, "--help").stdout, re.M
    )
    page = "profbpf" if command == "record" else f"profbpf-{command}"
    shown = host.shell(f"MANWIDTH=200 man --warnings -M {prefix}/share/man {page}")
    assert not shown.stderr and len(options) > 2
    assert (
        re.findall(
            r"^ {7}(?:-., )?(--[a-z-]+)",
            shown.stdout.split("\nOPTIONS")[1].split("\nNOTES")[0],
            re.M,
        )
        == options
    )
    script = f""". {prefix}/share/bash-completion/completions/profbpf
        COMP_WORDS=(profbpf {command} --) COMP_CWORD=2
        _profbpf {host.program}; echo ${{COMPREPLY[@]}}"""
    assert sorted(host.shell(f"bash -c '{script}'").stdout.split()) == sorted(options)


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("dae", "daemon"),
        ("--child", "--children"),
        ("ctl resu", "ctl resume"),
        ("-- unam", "-- uname"),
    ],
)
def test_completion_in_zsh(host, prefix, typed, completed):
    (host.directory / ".zshrc").write_text(f"""path=({prefix}/bin $path)
        fpath=({prefix}/share/zsh/vendor-completions $fpath)
        autoload compinit && compinit -u && bindkey -e""")
    with host.spawn(
        "script",
        "-qec",
        "TERM=xterm ZDOTDIR=. zsh -d",
        "/dev/null",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as shell:
        # Keys count as keys only once the line editor has the terminal, which it then tells.
        shown = b""
        while b"\x1b[?2004h" not in shown:
            shown += shell.stdout.buffer.read1() or pytest.fail(shown.decode())
        shell.communicate(f"profbpf {typed}\t\x01print -r >line \nexit\n", timeout=60)
    assert host.read("line") == f"profbpf {completed}\n"


def test_uninstall_leaves_only_changed_settings(tmp_path):
    place = f"DESTDIR={tmp_path}/with space"
    make("install", place)
    settings = tmp_path / "with space/usr/local/etc/profbpf/profbpf.conf"
    settings.write_text("keep = 1d\n")
    make("install", place)
    make("uninstall", place)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [settings]
    assert settings.read_text() == "keep = 1d\n"


@pytest.mark.parametrize("user", ["", AS_NOBODY], ids=["root", "nobody"])
def test_nothing_is_written_outside_the_prefix(public, user):
    make("program", "manuals")
    already_built = f"BUILD={BUILD.relative_to(ROOT)} AS_OWNER=true"
    home = public.directory / "home"
    public.shell("mkdir source; mkdir -m 777 home")

    def make_at_home(goal):
        """All else is read-only, so a write there fails."""
        script = f"""mount --bind -o ro {ROOT} source && mount --bind home home &&
            mount --bind -o ro /etc /etc && mount -o remount,bind,ro / && HOME={home} {user} \\
            make -sC source {already_built} {goal} 'PREFIX=~/a b&c/'"""
        done = public.shell(words("unshare", "--mount", "sh", "-c", script))
        assert (done.returncode, done.stderr) == (0, "")

    make_at_home("install")
    (prefix,) = home.iterdir()
    assert prefix.name == "a b&c" and (prefix / SETTINGS).is_file()
    escaped = str(prefix).replace(" ", r"\s")
    assert (
        f"={escaped}/bin/profbpf daemon --config {escaped}/{SETTINGS}\n"
        in (prefix / UNIT).read_text()
    )
    verified = public.shell(words("systemd-analyze", "verify", "--man=no", prefix / UNIT))
    assert (verified.returncode, verified.stderr) == (0, "")
    make_at_home("uninstall")
    assert [path for path in home.rglob("*") if not path.is_dir()] == []


def test_the_settings_of_an_earlier_release_stay_in_use(tmp_path):
    def settings_in_use(prefix):
        make("install", f"DESTDIR={tmp_path}", f"PREFIX=/{prefix}")
        return re.search("--config /(.*)", (tmp_path / prefix / UNIT).read_text())[1]

    make("install", f"DESTDIR={tmp_path}", "PREFIX=/usr")
    assert settings_in_use("usr/local") == SETTINGS
    assert settings_in_use("opt/new") == f"opt/new/{SETTINGS}"
    (tmp_path / "usr/local").rename(tmp_path / "opt/old")
    assert settings_in_use("opt/old") == SETTINGS
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt/old")
    assert (tmp_path / SETTINGS).is_file()
