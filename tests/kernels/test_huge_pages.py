"""hugetlbfs needs pages set aside, which is a setting of the whole machine."""

import pytest

pytestmark = [pytest.mark.core, pytest.mark.portable]


def test_text_in_hugetlbfs(machine, build):
    program = build("moved_text.c", "-no-pie", "-Wl,-z,separate-code,-z,max-page-size=0x200000")
    assert machine.shell("echo 1 >/proc/sys/vm/nr_hugepages").returncode == 0
    profile = machine.attach(program, ["hugetlb", "all", "early"], cpu=0.3)
    machine.shell("echo 0 >/proc/sys/vm/nr_hugepages")
    profile.assert_called_by("main", "outer", "inner", "spin")
    profile.assert_complete()
