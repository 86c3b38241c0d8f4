"""A saturated machine."""

import contextlib
import os
import subprocess

LONGEST_SECONDS = 1800
# It ends with its input, so with the tests, however they end.
LOOP = "(while :; do :; done) & timeout {} cat; kill $!"


@contextlib.contextmanager
def busy_loops():
    """One on each CPU. Each has a session of its own, as the scheduler shares time by those."""
    with contextlib.ExitStack() as stack:
        for cpu in os.sched_getaffinity(0):
            command = ["taskset", "-c", str(cpu), "sh", "-c", LOOP.format(LONGEST_SECONDS)]
            stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            )
        yield
