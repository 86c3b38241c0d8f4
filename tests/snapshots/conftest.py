import contextlib
import os

import pytest

from harness.snapshots import Reader, take


@pytest.fixture(scope="session")
def reader():
    with contextlib.closing(Reader()) as started:
        yield started


@pytest.fixture
def snapshots(reader, tmp_path):
    """Runs a command through the actions, and reads what was saved once it has gone."""

    def run(actions, *command, **settings):
        paths = take(tmp_path, actions, *command, **settings)
        read = [reader.read(path) for path in paths]
        # A trace takes tens of megabytes.
        for path in paths[1:]:
            os.remove(path)
        assert read
        return read

    return run


@pytest.fixture
def snapshot(snapshots):
    """The same for one, which is saved after the last action."""
    return lambda actions, *command: snapshots(f"{actions} save", *command)[0]
