"""Running `profbpf report`, and making the pprof files that it is given."""

import glob
import json

from harness.bounds import binomial

# The oldest of the distribution's. From Go 1.24 on, it is compiled at its first use.
PPROF = f"GOROOT= {min(glob.glob('/usr/lib/go-1.*/bin/go'), default='go')} tool pprof"


def report(host, *arguments, status=0):
    process = host.profbpf("report", *arguments)
    assert process.returncode == status, process.stderr
    return process


def summary_of(host, *arguments):
    return json.loads(report(host, *arguments, "--format", "json").stdout)


def dump_of(host, *arguments):
    return [json.loads(line) for line in report(host, "--dump", *arguments).stdout.split("\n")[:-1]]


def assert_bpf_takes_over(machine, profile):
    """User space unwinds the first samples, until BPF has the tables."""
    last_third = f"{profile.run['duration_ns'] * 2 // 3}ns"
    run = summary_of(machine, "run.pbpf", "--from", last_third, "--top", 1)["run"]
    assert run["samples"] > 20, run
    assert run["samples"] - run["unwound_in_bpf"] <= binomial(run["samples"], 0.01).most, run


def refusal(host, *arguments, status=1):
    """The one line with which the command fails."""
    process = report(host, *arguments, status=status)
    assert not process.stdout and process.stderr.count("\n") == 1, process.stderr
    return process.stderr


def column(rows, key, by="name"):
    return {row[by]: row[key] for row in rows}


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def message(*fields):
    """A protocol buffer, from pairs of a field's number and an integer or bytes."""
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def pprof(samples, types=("samples/count", "cpu/nanoseconds"), period=10**7):
    """Each sample is 'root;leaf', its values and its labels. Lists are left unpacked."""
    strings, functions, fields = {"": 0}, {}, []

    def text(value):
        return strings.setdefault(value, len(strings))

    def value_type(name):
        return message(*enumerate(map(text, name.split("/")), 1))

    def label(key, value):
        return message((1, text(key)), (3, value) if isinstance(value, int) else (2, text(value)))

    fields += [(1, value_type(name)) for name in types]
    for stack, values, labels in samples:
        ids = [functions.setdefault(name, 7 * len(functions) + 7) for name in stack.split(";")]
        parts = [(1, number) for number in reversed(ids)] + [(2, value) for value in values]
        fields.append((2, message(*parts, *[(3, label(*pair)) for pair in labels.items()])))
    for name, number in functions.items():
        fields.append((4, message((1, number), (4, message((1, number), (2, 10))))))
        fields.append((5, message((1, number), (2, text(name)))))
    if period:
        fields += [(11, value_type("cpu/nanoseconds")), (12, period)]
    return message(*fields, *[(6, string.encode()) for string in strings])
