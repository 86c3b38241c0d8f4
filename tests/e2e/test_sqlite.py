"""The database that -o FILE.sqlite writes, and what docs/sqlite.md says of it."""

import re
import sqlite3

import pytest

from harness import ROOT

MANUAL = (ROOT / "docs" / "sqlite.md").read_text()
EXAMPLES = dict(re.findall(r"```sql\n-- (.*?)\n(.*?)```", MANUAL, re.DOTALL))


def open_database(path):
    database = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert database.execute("PRAGMA foreign_key_check").fetchall() == []
    return lambda sql: database.execute(sql).fetchall()


def convert(host, folded, before=""):
    (host.directory / "in.folded").write_bytes(folded)
    return host.profbpf("report", "in.folded", "-o", "out.sqlite", before=before)


def test_the_examples_agree_with_the_summary(host, build):
    profile = host.record("-o", "run.sqlite", "-F", 1999, "--", build("split.c"), 0.5)
    query = open_database(host.directory / "run.sqlite")
    answers = {title: query(sql) for title, sql in EXAMPLES.items()}
    cpu_ns, burn = profile.run["cpu_ns"], profile.function("burn")

    assert answers.pop("Is anything missing?") == [(0, 0, 0, profile.complete)]
    assert answers.pop("The hottest functions")[0] == (
        "burn",
        "split",
        burn["self_ns"],
        burn["total_ns"],
    )
    file, line, _ = answers.pop("The hottest source lines")[0]
    assert "SPIN(rounds)" in (ROOT / file).read_text().splitlines()[line - 1]
    callers = answers.pop("Who calls burn")
    assert [name for name, _ in callers] == ["sixty", "thirty", "ten"]
    assert sum(ns for _, ns in callers) == burn["total_ns"]
    seconds, cores = zip(*answers.pop("Busy cores in each second"), strict=True)
    assert seconds[-1] <= profile.run["duration_ns"] / 1e9
    assert sum(cores) == pytest.approx(cpu_ns / 1e9)
    pid = profile.summary["processes"][0]["pid"]
    assert answers.pop("Time by thread")[0] == ("split", pid, "split", pytest.approx(cpu_ns, 0.02))
    assert answers.pop("Time by the label route") == [(None, cpu_ns)]
    assert not answers

    keys = ("name", "module", "self_ns", "total_ns")
    functions = {tuple(row[key] for key in keys) for row in profile.summary["functions"]}
    assert set(query(f"SELECT {', '.join(keys)} FROM functions")) == functions
    assert query("SELECT start_time, samples, cpu_ns, is_command FROM run") == [
        (profile.run["start_time"], profile.samples, cpu_ns, 1)
    ]

    host.profbpf("report", "run.pbpf", "-o", "replayed.sqlite")
    replayed = open_database(host.directory / "replayed.sqlite")
    samples = "SELECT time_ns, cpu, comm, tid, function, line, cpu_ns FROM samples ORDER BY 1, 2"
    assert replayed(samples) == query(samples)


def test_every_column_is_documented(host):
    convert(host, b"main 1\n")
    query = open_database(host.directory / "out.sqlite")
    documented = {
        name: re.findall(r"`(\w+)`", columns)
        for name, columns in re.findall(r"^\| `(\w+)` \| .* \| (`.*`) \|$", MANUAL, re.MULTILINE)
    }
    assert documented == {
        name: [column[1] for column in query(f"PRAGMA table_info({name})")]
        for (name,) in query("SELECT name FROM sqlite_master WHERE type != 'index'")
    }


def test_counts_recursion_and_hostile_names(host):
    hostile = "x'),(0) --\"DROP TABLE events\x1b"
    convert(host, f"main;walk;walk 7\nmain;walk;{hostile} 3\n".encode() + b"bad\xff 1\n")
    query = open_database(host.directory / "out.sqlite")
    assert set(query("SELECT name, self_samples, total_samples, total_ns FROM functions")) == {
        ("main", 0, 10, None),
        ("walk", 7, 10, None),
        (hostile, 3, 3, None),
        ("bad\ufffd", 1, 1, None),
    }
    assert query("SELECT path FROM paths WHERE samples = 7") == [("main;walk;walk",)]
    assert query("SELECT samples, cpu_ns, duration_ns, start_time FROM run") == [
        (11, None, None, None)
    ]
    assert query("SELECT DISTINCT time_ns, cpu, pid FROM samples") == [(None, None, None)]


def test_labels_and_a_sample_without_a_stack(host):
    def field(number, *content):
        """A short field of a protobuf message; each small integer in it is a byte."""
        body = b"".join(bytes([part]) if isinstance(part, int) else part for part in content)
        return bytes([number << 3 | 2, len(body)]) + body

    strings = [b"", b"cpu", b"nanoseconds", b"route", b"/it's"]
    (host.directory / "in.pprof").write_bytes(
        field(1, 0x08, 1, 0x10, 2)
        + field(2, 0x10, 70, field(3, 0x08, 3, 0x10, 4))
        + field(2, 0x10, 30)
        + b"".join(field(6, string) for string in strings)
    )
    result = host.profbpf("report", "in.pprof", "-o", "out.sqlite")
    assert result.returncode == 0, result.stderr
    query = open_database(host.directory / "out.sqlite")
    assert query(EXAMPLES["Time by the label route"]) == [("/it's", 70), (None, 30)]
    assert query(EXAMPLES["The hottest functions"]) == [("[unknown]", None, 100, 100)]


def test_only_the_named_file_is_touched(host):
    (host.directory / "precious").write_text("kept")
    host.shell("mkdir scratch; for end in -journal -wal; do ln -s precious out.sqlite$end; done")
    assert convert(host, b"main 1\n", before="TMPDIR=scratch SUDO_UID=1234 SUDO_GID=1234").stdout
    assert (host.directory / "out.sqlite").stat().st_uid == 1234

    host.shell("rm out.sqlite; ln -s precious out.sqlite; chown -h 4321 out.sqlite")
    result = convert(host, b"main 1\n")
    assert result.returncode == 1 and "belongs to user 4321" in result.stderr
    assert host.read("precious") == "kept"
    assert not list((host.directory / "scratch").iterdir())


def test_a_pipe_gets_a_whole_database(host):
    convert(host, b"".join(b"main;f%d 2\n" % i for i in range(50000)))
    command = host.command_line("report", "in.folded", "-o", "-", "--output-format", "sqlite")
    host.shell(f"{command} | cat >piped.sqlite")
    query = open_database(host.directory / "piped.sqlite")
    assert query("SELECT count(*), sum(count) FROM samples") == [(50000, 100000)]


def test_no_room_leaves_the_old_file(host):
    (host.directory / "out.sqlite").write_text("old")
    result = convert(host, b"main 1\n", before="trap '' XFSZ; ulimit -f 8;")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot write out.sqlite" in result.stderr and "TMPDIR" in result.stderr
    assert sorted(path.name for path in host.directory.iterdir()) == ["in.folded", "out.sqlite"]
    assert host.read("out.sqlite") == "old"
