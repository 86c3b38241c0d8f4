"""asyncio's tasks, in Debian's stripped Python. Other releases are in tests/full."""

from harness.awaits import dump_of
from harness.parked import PARKED, check_dump
from harness.snakes import PYTHON


def test_a_dump_has_every_task_with_its_chain(host):
    check_dump(dump_of(host, PYTHON, [PARKED, "c", 500], "--top", 100), 500)


def test_a_program_without_asyncio_has_no_tasks(host):
    dump = dump_of(host, PYTHON, ["-c", "import time; print(flush=True); time.sleep(99)"])
    assert (dump.tasks, dump.run["lost"]) == ([], {}), dump
