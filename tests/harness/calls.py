"""Runs with probes, and the questions that tests ask of them."""

import json

MS = 1_000_000
UNLIMITED = ("--max-overhead", "off")


def trace(machine, *arguments, status=0, before=""):
    """Records into run.pbpf without samples, and returns the summary and the finished process."""
    files = ["--no-cpu", "--format", "json", "--summary", "run.json", "-o", "run.pbpf"]
    process = machine.profbpf(*files, *arguments, before=f"rm -f measured; {before}")
    assert process.returncode == status, process.stderr
    return Traced(json.loads(machine.read("run.json")), process)


def calls_of(*patterns):
    return [word for pattern in patterns for word in ("--calls", pattern)]


def read_tuples(text):
    heading, *lines = text.splitlines()
    assert heading.startswith("# ") and all(line[:2] + line[-2:] == "[  ]" for line in lines)
    return [dict(zip(heading[2:].split(", "), json.loads(line), strict=True)) for line in lines]


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Traced:
    def __init__(self, summary, process=None):
        self.summary, self.run, self.process = summary, summary["run"], process
        self.rows = {
            row["name"]: row
            for section in ("calls", "zones", "frames")
            for row in summary.get(section, [])
        }

    def __getitem__(self, name):
        return self.rows[name]

    def column(self, key):
        return {name: row[key] for name, row in self.rows.items() if row.get(key)}

    def slowest(self, name, section="slowest_calls"):
        return [row for row in self.summary[section] if row["name"] == name]

    def assert_counts(self, calls, unwound=None, unfinished=None):
        found = [self.column(key) for key in ("calls", "unwound", "unfinished", "untimed")]
        assert found == [calls, unwound or {}, unfinished or {}, {}], self
        assert self.run["lost_events"] == 0, self

    def __repr__(self):
        return "\n".join(str(row | {"histogram": ...}) for row in [self.run, *self.rows.values()])
