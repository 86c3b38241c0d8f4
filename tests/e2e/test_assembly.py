"""Hand-written assembly, on a real kernel. tests/snapshots/ has each idiom at every instruction."""

import pytest


@pytest.mark.core
@pytest.mark.portable
@pytest.mark.parametrize("unwinder", ["bpf", "user"])
def test_every_idiom_has_its_true_callers(machine, build, unwinder):
    program = build("assembly.c")
    profile = machine.attach(program, ["all", 600], "--unwinder", unwinder, *machine.often, cpu=0.4)
    profile.assert_complete()
    for idiom in ("scratch_register", "large_buffer", "size_in_slot", "untold_push"):
        profile.assert_called_by("main", "outer", "caller", idiom)
    profile.assert_called_by("main", "outer", "caller")


def test_a_rule_that_needs_a_register_is_followed_in_bpf(host, build):
    profile = host.attach(build("assembly.c"), ["scratch_register", 600], cpu=1)
    profile.assert_called_by("caller", "scratch_register", "described_helper")
    assert profile.in_bpf > 0.05
