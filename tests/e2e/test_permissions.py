"""Who can read the files that profbpf writes."""

import os
import socket

import pytest

from harness.daemons import daemon_on
from harness.users import AS_NOBODY, NOBODY, UNDER_SUDO, set_acl

UID, GID = NOBODY.pw_uid, NOBODY.pw_gid
PRIVATE = (0o600, 0, 0)
CARELESSLY = "umask 0;"


def permissions(path):
    status = path.stat()
    return status.st_mode & 0o7777, status.st_uid, status.st_gid


def make_file(path, mode, owner=0, group=0):
    path.write_text("main;work 1\n")
    os.chown(path, owner, group)
    path.chmod(mode)
    return path


def succeed(host, *arguments, before=CARELESSLY):
    done = host.profbpf(*arguments, before=before)
    assert done.returncode == 0, done.stderr


def test_new_files_are_private(host, build):
    endings = ["pbpf", "pb.gz", "folded", "html", "svg", "json", "sqlite"]
    exports = [word for ending in endings for word in ("-o", f"out.{ending}")]
    probes = ["--calls", "tiny", "--stream", "stream", "--", build("calls.c"), "counting", 30]
    succeed(host, *exports, "--summary", "summary", *probes)
    make_file(host.directory / "in", 0o644)
    succeed(host, "diff", "in", "in", "-o", "diff.svg", "--summary", "diff")
    succeed(host, "report", "in", "-o", "report.sqlite", "--summary", "report")
    (host.directory / "in").unlink()
    assert [permissions(path) for path in host.directory.iterdir()] == [PRIVATE] * 13


def test_a_recording_keeps_the_permissions_that_it_replaces(host):
    kept = {"a.pbpf": PRIVATE, "b.folded": (0o664, 0, 0), "c": (0o640, 1234, 4321)}
    for name, old in kept.items():
        make_file(host.directory / name, *old)
    options = ["-o", "a.pbpf", "-o", "b.folded", "--summary", "c"]
    succeed(host, *options, "--", "true", before=UNDER_SUDO)
    assert {name: permissions(host.directory / name) for name in kept} == kept
    assert "main;work" not in host.read("c")


@pytest.mark.parametrize(
    ("inputs", "old", "new"),
    [
        ([(0o644, 0, 0), (0o644, 0, 0)], (0o644, UID, GID), (0o644, UID, GID)),
        ([(0o644, 0, 0), (0o644, 0, 0)], PRIVATE, PRIVATE),
        ([(0o644, 0, 0), (0o400, 0, 0)], (0o666, 0, 0), PRIVATE),
        ([(0o640, 0, GID), (0o644, 0, GID)], (0o644, 0, GID), (0o640, 0, GID)),
        ([(0o640, 0, 0), (0o640, 0, 0)], (0o640, 0, GID), (0o600, 0, GID)),
        ([(0o600, UID, 0), PRIVATE], (0o600, UID, GID), PRIVATE),
    ],
)
def test_a_conversion_is_no_more_open_than_its_inputs(host, inputs, old, new):
    for name, given in zip("ab", inputs, strict=True):
        make_file(host.directory / name, *given)
    for command in ("report", "diff"):
        outputs = [make_file(host.directory / name, *old) for name in ("out.svg", "summary")]
        succeed(host, command, "a", "b", "-o", "out.svg", "--summary", "summary")
        assert [permissions(path) for path in outputs] == [new, new]


def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(public):
    make_file(public.directory / "in", 0o644)
    output = make_file(public.directory / "out.svg", 0o640, UID, 0)
    succeed(public, "report", "in", "-o", "out.svg", before=AS_NOBODY)
    assert permissions(output) == (0o600, UID, GID)


def test_an_acl_is_kept_and_none_is_gained(public):
    make_file(public.directory / "in", 0o644)
    make_file(public.directory / "plain.svg", 0o640)
    set_acl(make_file(public.directory / "shared.svg", 0o600), UID, 0o4)
    set_acl(make_file(public.directory / "masked.svg", 0o600, 0, GID), 1234, 0o4)
    public.shell("chmod 640 *.svg")
    set_acl(public.directory, UID, 0o4, "default")
    names = ["new.svg", "plain.svg", "shared.svg", "masked.svg"]
    succeed(public, "report", "in", *[word for name in names for word in ("-o", name)])
    readable = [name for name in names if public.shell(f"{AS_NOBODY} cat {name}").stdout]
    assert readable == ["shared.svg"]


def test_what_another_user_has_planted_gets_nothing(public):
    output = make_file(public.directory / "out.pbpf", 0o666, UID, GID)
    succeed(public, "-o", "out.pbpf", "--", "true")
    assert permissions(output) == PRIVATE
    with socket.create_server(str(public.directory / "socket"), family=socket.AF_UNIX):
        os.chown(public.directory / "socket", UID, GID)
        refused = public.profbpf("--zones", "--stream", "unix:socket", "--", "true")
    assert refused.returncode == 1 and f"socket that belongs to user {UID}" in refused.stderr


def test_the_daemon_s_files_follow_their_directory(host, target):
    with daemon_on(host, "-p", target, before=["env", *UNDER_SUDO.split()]) as daemon:
        assert permissions(daemon.directory) == (0o700, UID, GID)
        os.chown(daemon.directory, UID, 4321)
        daemon.directory.chmod(0o755)
        daemon.ctl("pause")
        daemon.ctl("resume")
        daemon.stop()
    assert [permissions(path) for path in daemon.files()] == [(0o600, UID, GID), (0o640, UID, 4321)]
    output = make_file(host.directory / "summary", 0o644, 0, 4321)
    succeed(host, "report", "store", "--summary", "summary")
    assert permissions(output) == (0o600, 0, 4321)
