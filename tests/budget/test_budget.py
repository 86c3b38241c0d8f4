"""Each BPF program leaves a fifth of each of the oldest verifier's limits, for what comes next."""

from harness.architectures import DEBIAN_NAME
from harness.budgets import LIMITS, program_names, read_usages
from harness.snakes import BARE_FILES, PYTHON

# Between them, these load every program, and switch on all of its code.
RUNS = [
    "--off-cpu --alloc --zones --coro --calls main --counters cpu -- WORKLOAD 0",
    "--off-cpu --max-overhead 5 --alloc=growth --unwinder user -- WORKLOAD 0",
    "--off-cpu --max-overhead 5 --alloc=growth --measure-weights --cgroup / -d 0.1",
    f"--off-cpu --max-overhead 5 --alloc=growth -- {PYTHON} -Sc pass",
]
# Their code is that of follow_end_of_switch.
NEEDS_NEWER_KERNEL = {"follow_resumption", "python_follow_resumption"}
USABLE = 4 / 5


def table_of(usages):
    rows = [
        (
            f"{DEBIAN_NAME}, Linux 6.1",
            "stack bytes",
            "call frames",
            "instructions",
            "bytes at a tail call",
        )
    ]
    for name, usage in sorted(usages.items(), key=lambda item: item[1], reverse=True):
        rows.append(
            (name, *(f"{n} ({n / limit:4.0%})" for n, limit in zip(usage, LIMITS, strict=True)))
        )
    rows.append(("the limit", *(f"{limit} (100%)" for limit in LIMITS)))
    return "\n".join("{:18}{:>14}{:>14}{:>18}{:>22}".format(*row) for row in rows)


def test_a_fifth_is_left(machine, kernel, build, capsys):
    assert kernel == "6.1", "give --kernel 6.1"
    shim = machine.install(build("verifier_stats.c", "-shared", "-fPIC"))
    for path in BARE_FILES:
        machine.install(path)
    for run in RUNS:
        # In a PID namespace, the programs have the most to do.
        before = f"unshare -pf --mount-proc env VERIFIER_STATS=stats LD_PRELOAD={shim}"
        arguments = [build("labelled.c") if word == "WORKLOAD" else word for word in run.split()]
        shown = machine.profbpf(*arguments, before=before)
        assert "Profiling" in shown.stderr, shown.stderr
    usages = read_usages(machine.read("stats"))
    with capsys.disabled():
        print(f"\n{table_of(usages)}")
    unloaded = {name for name in program_names() if name[:15] not in usages}
    assert unloaded == NEEDS_NEWER_KERNEL, "add a run that loads it"
    for name, usage in usages.items():
        assert all(n <= USABLE * limit for n, limit in zip(usage, LIMITS, strict=True)), name
