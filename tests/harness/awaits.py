"""Dumps, and the questions that tests ask of await chains."""

import json

from harness.bounds import sampled
from harness.coroutines import line_of
from harness.machines import words


class Dump:
    """`fact` is what followed "ready" in the workload's first line."""

    def __init__(self, text, fact=None):
        self.summary, self.fact = json.loads(text), fact
        self.run, self.tasks, self.threads = (self.summary[k] for k in ("run", "tasks", "threads"))

    def task_in(self, function):
        (row,) = (row for row in self.tasks if function in row["stack"])
        return row

    def thread_in(self, function):
        (row,) = (row for row in self.threads if function in row["stack"])
        return row

    def __repr__(self):
        return "\n".join(map(json.dumps, [self.run, *self.threads, *self.tasks]))


def dump_of(machine, program, arguments, *options):
    """Starts a workload, and dumps it once it has printed a line."""
    command = machine.command_line("dump", "-o", "dump.json", *options)
    process = machine.shell(
        f"{machine.starting(program, arguments)}; echo $line; {command} $target"
    )
    assert process.returncode == 0, process.stderr
    return Dump(machine.read("dump.json"), process.stdout.split()[1:])


def place(source, text):
    return f"{source}:{line_of(source, text)}"


def check_parked_goroutines(dump, source, orders):
    assert sum(row["count"] for row in dump.tasks) == dump.run["tasks"] == int(*dump.fact), dump
    assert dump.run["lost_events"] == 0, dump
    row = dump.task_in("main.handleOrder")
    assert (row["count"], row["runtime"], row["name"]) == (orders, "go", "main.handleOrder")
    chain = ["main.handleOrder", "main.queryStock", "main.readReply", "time.Sleep"]
    lines = [
        place(source, f"// in {name}") for name in ("handle_order", "query_stock", "read_reply")
    ]
    assert (row["stack"], row["lines"][:-1]) == (chain, lines)
    assert (row["reason"], row["spawned_at"]) == ("timer (sleep)", place(source, "spawns orders"))
    kinds = {"takeJob": "channel", "lockLedger": "lock", "listen": "IO", "joinAll": "task"}
    for function, kind in kinds.items():
        rows = [row for row in dump.tasks if row["name"] == f"main.{function}"]
        assert rows and {row["reason"].split()[0] for row in rows} == {kind}, dump
        line = place(source, f"// on {kind}")
        assert all(line in row["lines"] for row in rows), dump
    assert dump.task_in("main.takeJob")["labels"] == {"tenant": "north"}
    assert dump.task_in("main.descend")["stack"][0] == "[cut]"


def total_in(summary, function):
    return sum(row["total_ns"] for row in summary["functions"] if row["name"] == function)


def about_task_time(run, ns):
    """What the samples of a run with --awaits may make of so much time."""
    return sampled(ns, run["task_sample_ns"])


def load_on(host, port, *routes):
    """Clients that ask for each route over and over, and give up on one that hangs."""
    clients = (
        f"timeout 120 wrk -t1 -c{4 + 60 * (route == 'hangs')} -d120s "
        f"{words(f'http://127.0.0.1:{port}/{route}')} &"
        for route in routes
    )
    return host.spawn("sh", "-c", f"exec >/dev/null; {' '.join(clients)} wait")
