"""Go changes its tables and its stack switches between releases, and its allocator too."""

from pathlib import Path

import pytest

from harness.heaps import check_go_cases, check_go_shares
from harness.toolchains import GO_RELEASES, STRIPPED

RELEASES = sorted(Path("/usr/lib").glob("go-1.*/bin/go"))


@pytest.mark.parametrize("go", RELEASES, ids=lambda path: path.parts[3])
def test_a_stripped_service(host, build, go):
    program = build("goservice", STRIPPED, compiler=go, env={"GOROOT": ""})
    profile = host.attach(program, [60], *host.often, cpu=0.5)
    profile.assert_complete(but=0.002)
    assert profile.count("main.handle", "main.checksum", "main.mix_[i]") > 20
    assert profile.count("main.descend", "runtime.morestack", "runtime.newstack") > 0


@pytest.mark.parametrize("release", GO_RELEASES)
def test_cgo(host, toolchains, release):
    profile = host.record(
        *host.often, "--", toolchains.build_with_go(release, "gocgo"), 0.5, "grow"
    )
    profile.assert_complete(but=0.002)
    to_c = ("main.callC", "main._Cfunc_work_in_c", "runtime.cgocall", "runtime.asmcgocall")
    profile.assert_called_by(*to_c, "work_in_c")


@pytest.mark.parametrize("release", GO_RELEASES)
def test_the_heap(host, toolchains, release):
    program = toolchains.build_with_go(release, "goheap", STRIPPED)
    check_go_cases(host, program)
    check_go_shares(host, program, "go_spans")
    profiled = toolchains.build_with_go(release, "goheap", STRIPPED, "-tags=profiled")
    check_go_shares(host, profiled, "go_spans" if release == "1.19" else "go_profile")
