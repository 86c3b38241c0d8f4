import pytest


@pytest.fixture(autouse=True)
def only_in_a_guest(guest):
    assert guest, "give --kernel"
