"""profbpf daemon and ctl: windows, files, retention and steering."""

import json
import os
import re
import signal
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness.bounds import Between, assert_shares, sampled
from harness.cgroups import own_cgroup
from harness.daemons import BRISK, PLACES, daemon_on, on_a_small_disk
from harness.labels import SHARES
from harness.leftovers import altered_files
from harness.paces import held, release
from harness.recordings import VERSION_1
from harness.reports import column, dump_of, refusal, report
from harness.waiting import wait_until

SAVE_SUMMARIES = ("--exec", "tr -d '\\n' >>windows; echo >>windows")


def windows_of(host):
    return [json.loads(line) for line in host.read("windows").splitlines()]


def moment():
    return datetime.now().astimezone().isoformat()


def bpf_descriptors(pid):
    return [path for path in Path(f"/proc/{pid}/fd").iterdir() if "bpf" in os.readlink(path)[:15]]


def test_windows_leave_no_gap_and_lose_no_sample(host, target):
    with daemon_on(host, "-p", target, *BRISK, "--rotate", "400ms", *SAVE_SUMMARIES) as daemon:
        daemon.await_windows(7)
        wait_until(lambda: daemon.status()["samples"] > 300)
        assert not daemon.summary()["run"]["truncated"]
        daemon.stop()
    whole, windows = daemon.summary(), [window["run"] for window in windows_of(host)]
    for key in ("samples", "cpu_ns", "duration_ns"):
        assert sum(window[key] for window in windows) == whole["run"][key]
    assert len(daemon.files()) >= 4 and not whole["run"]["estimated"]
    assert whole["run"]["complete_stacks"] == whole["run"]["samples"]
    assert [row["pid"] for row in whole["processes"]] == [target]
    counts = column(whole["labels"], "samples", "key")
    assert_shares(counts, {f"route={route}": share for route, share in SHARES.items()})
    assert re.search(r"^Window to .* samples; route=/search \d+\.\d%, route=/", daemon.log, re.M)
    assert report(host, "--check", "store").stdout.count(": whole") == len(daemon.files())
    assert not (host.directory / "socket").exists()


def test_totals_are_scaled_for_rests_and_shares_are_not(host, target):
    options = [
        "--window",
        "200ms",
        "--interval",
        "130ms",
        *host.often,
        "--off-cpu",
        *SAVE_SUMMARIES,
    ]
    with daemon_on(host, "-p", target, *options, "--rotate", "600ms") as daemon:
        daemon.await_windows(6)
        daemon.stop()
    whole = daemon.summary()
    run = whole["run"]
    assert run["scale"] == pytest.approx(run["duration_ns"] / run["sampled_ns"])
    assert run["scale"] == pytest.approx(1.6, abs=0.12)
    assert run["cpu_ns"] == pytest.approx(run["samples"] * 1e9 / 4999 * run["scale"], rel=0.001)
    running = run["duration_ns"] - run["runqueue_ns"]
    assert run["cpu_ns"] == sampled(running, 1e9 / 4999 * run["scale"])
    assert {"functions", "labels", "off_cpu"} <= set(run["estimated"])
    assert sum(row["share"] for row in whole["labels"]) == pytest.approx(1)
    scales = [window["run"].get("scale", 1) for window in windows_of(host)]
    assert scales[0] == 1 and sorted(scales[1:6])[2] == pytest.approx(1.65, abs=0.05)
    assert "totals are estimates, scaled by 1." in report(host, "store").stdout


def test_a_range_and_a_comparison_across_files(host, target):
    with daemon_on(host, "-p", target, *BRISK, "--rotate", "200ms") as daemon:
        start = moment()
        daemon.await_windows(3)
        daemon.await_samples(150)
        os.kill(target, signal.SIGSTOP)
        os.waitid(os.P_PID, target, os.WSTOPPED)
        middle = moment()
        daemon.await_windows(3)
        daemon.ctl("pause")
        paused = moment()
        time.sleep(0.05)
        still_paused = moment()
        daemon.ctl("resume")
        daemon.stop()
    assert daemon.summary("--from", start, "--to", middle)["run"]["samples"] > 100
    assert daemon.summary("--from", middle)["run"]["samples"] == 0
    assert daemon.summary("--from", "100ms", "--to", "500ms")["run"]["duration_ns"] == 400_000_000
    ranges = ["--before", f"{start}..{middle}", "--after", f"{middle}.."]
    assert ", better" in host.profbpf("diff", "store", *ranges).stdout
    assert "nothing was recorded" in refusal(host, "store", "--from", paused, "--to", still_paused)
    assert "nothing was recorded" in refusal(host, "store", "--to", "2001-01-01")
    daemon.files()[0].write_bytes(bytes(100))
    assert "skipped 1 file that cannot be read" in report(host, "store").stdout


def test_pause_resume_and_stop(host, target):
    with daemon_on(host, "-p", target, *BRISK, "--off-cpu") as daemon:
        assert bpf_descriptors(daemon.child("record"))
        assert (host.directory / "socket").stat().st_mode & 0o777 == 0o600
        for _ in range(2):
            daemon.ctl("pause")
            assert daemon.status()["state"] == "paused" and not daemon.child("record")
            assert not bpf_descriptors(daemon.process.pid)
        for _ in range(2):
            daemon.ctl("resume")
            assert daemon.status()["state"] == "running" and len(daemon.files()) == 2
        assert "running" in daemon.ctl("status").stdout
        daemon.ctl("pause")
        daemon.stop()
        assert "No daemon" in daemon.ctl("stop").stderr
        assert "no daemon" in daemon.ctl("status", status=1).stderr


def test_stop_gets_past_a_recorder_that_is_stopped(host, sleeper):
    with daemon_on(host, "-p", sleeper, *BRISK) as daemon:
        os.kill(daemon.child("record"), signal.SIGSTOP)
        daemon.stop()
    assert not daemon.summary()["run"]["truncated"]


def test_only_root_may_steer(host, sleeper):
    with daemon_on(host, "-p", sleeper) as daemon:
        (host.directory / "socket").chmod(0o666)
        host.directory.chmod(0o777)
        before = "setpriv --reuid 65534 --inh-caps +dac_override --ambient-caps +dac_override"
        refused = host.profbpf("ctl", "--socket", "socket", "stop", before=before)
        assert "did not answer" in refused.stderr and daemon.status()["state"] == "running"


def test_add_and_remove(host, target):
    with daemon_on(host, "-p", target, *BRISK, "--max-overhead", "off") as daemon:
        for _ in range(2):
            daemon.ctl("add", "--calls", "serve_*", "--exclude", "serve_cart", "--counters", "cpu")
        assert len(daemon.files()) == 2 and "--exclude=serve_cart" in daemon.status()["probes"]
        daemon.await_windows(1)
        assert "takes time, ticks" in daemon.ctl("add", "--counters", "colour", status=1).stderr
        assert "matches no function" in daemon.ctl("add", "--calls", "nonesuch").stderr
        daemon.ctl("remove", "--calls")
        assert daemon.status()["probes"] == ["--max-overhead=off"]
        untraced = moment()
        daemon.await_windows(1)
        daemon.stop()
    whole = daemon.summary()
    assert set(column(whole["calls"], "calls")) == {"serve_search", "serve_login"}
    # Counters are read at both ends, so a call that is open when the probes go has none.
    returned = [call for call in whole["slowest_calls"] if call["outcome"] == "returned"]
    assert returned and all(call["details"]["cpu_user"] is not None for call in returned)
    assert [row["pid"] for row in whole["processes"]] == [target]
    assert "calls" not in daemon.summary("--from", untraced)


def test_a_function_that_was_too_hot_is_timed_again_once_it_has_cooled(host, build):
    with (
        held(host, build("steady.c"), "calling", 100, 100) as target,
        daemon_on(host, "-p", target.pid, *BRISK, "--calls", "often", "--rotate", "1s") as daemon,
    ):
        release(target)
        daemon.await_log("too hot to be timed")
        target.send_signal(signal.SIGSTOP)
        daemon.await_log("another chance")
        wait_until(lambda: altered_files(target.pid))
        daemon.stop()
    assert daemon.summary()["run"]["probes"]["taken_off"] == ["often"]


def test_probes_go_to_the_chosen_processes_that_start_later(host, build):
    blocks = build("blocks.c", "-D_GNU_SOURCE")
    options = ["--alloc", "--max-overhead", 100, "--probe-process", "chosen*", "--rotate", "100ms"]
    with (
        own_cgroup(host) as cgroup,
        daemon_on(host, "--cgroup", cgroup.directory, "--window", "100ms", *options) as daemon,
    ):
        for name in ("chosen_one", "other"):
            (host.directory / name).symlink_to(blocks)
            gated = f"sleep 0.4 | WAIT_FOR_INPUT=1 {cgroup.run(f'./{name}', 'leak')}"
            assert host.shell(gated).returncode == 0
        daemon.stop()
    whole = daemon.summary()
    assert [row["comm"] for row in whole["processes"] if row["alloc_bytes"]] == ["chosen_one"]
    # Blocks are freed several files after they were allocated.
    live = column(whole["allocations"], "live_bytes")
    assert (live["leaky"], live["queued"], live["cached"]) == (300000, 20000, 300000)


def test_children_are_still_followed_after_a_pause(host, build):
    script = f"sleep 0.1; {build('split.c')} 600 & wait"
    with daemon_on(host, *BRISK, "--", "sh", "-c", script) as daemon:
        daemon.await_windows(1)
        daemon.ctl("pause")
        resumed = moment()
        daemon.ctl("resume")
        daemon.await_windows(1)
        daemon.stop()
    assert daemon.summary("--from", resumed)["functions"][0]["name"] == "burn"
    assert "is left running" in daemon.log


def test_it_ends_with_its_target_or_its_time(host, target):
    common = ["daemon", *PLACES]
    assert host.profbpf(*common, "--", "sh", "-c", "exit 7").returncode == 7
    assert host.profbpf(*common, "-p", target, "-d", "100ms").returncode == 0
    with daemon_on(host, "-p", target) as daemon:
        os.kill(target, signal.SIGKILL)
        assert daemon.process.wait(10) == 0


@pytest.mark.alone
def test_long_blocks_are_kept_beside_a_storm_of_short_ones(host, build):
    options = [*PLACES, "--off-cpu", "--rotate", "500ms", "--window", "500ms"]
    ran = host.profbpf("daemon", *options, "--", build("waits.c"), "storm", 1.5)
    waits = [event for event in dump_of(host, "store") if event["kind"] == "wait"]
    naps = [
        wait
        for wait in waits
        if wait["state"] == "blocked" and "long_nap" in [frame["name"] for frame in wait["stack"]]
    ]
    assert all(nap["stack_end"] == "complete" and not nap["scaled"] for nap in naps)
    own = host.measured()
    slept = Between(0.97 * own.total("long_nap.blocked"), own.total("long_nap"))
    assert ran.returncode == 0 and sum(nap["duration_ns"] for nap in naps) == slept
    assert any(wait["scaled"] for wait in waits) and len(waits) < 30000
    leaves = [wait["stack"][-1] for wait in waits]
    assert all(f["kernel"] or f["name"] == "[new thread]" for f in leaves), "one was never taken"


def test_a_block_that_ends_with_a_window_keeps_its_stack(host, build):
    options = [*PLACES, "--off-cpu", "--window", "100ms"]
    ran = host.profbpf("daemon", *options, "--", build("waits.c"), "dormitory", 1.5, 300)
    waits = [event for event in dump_of(host, "store") if event["kind"] == "wait"]
    assert ran.returncode == 0 and any(wait["scaled"] for wait in waits)
    ended = [wait for wait in waits if wait["state"] == "blocked" and not wait["goes_on"]]
    assert ended and not [wait for wait in ended if wait["stack_end"] == "woke_early"]


def test_retention_deletes_only_its_own(host, target):
    store = host.directory / "store"
    store.mkdir()
    mine = store / "profbpf-20200101T000000.000000000Z.pbpf"
    others = {
        "profbpf-app-20200101-000000.pbpf": VERSION_1.read_bytes(),
        "profbpf-20200102T000000.000000000Z.pbpf": b"not a recording",
        "notes.txt": b"",
    }
    for name, data in (others | {mine.name: VERSION_1.read_bytes()}).items():
        (store / name).write_bytes(data)
        os.utime(store / name, (0, 0))
    (store / "profbpf-20200103T000000.000000000Z.pbpf").symlink_to("notes.txt")
    with daemon_on(host, "-p", target, "--window", "50ms", "--keep", "400ms") as daemon:
        first = daemon.files()[-1]
        with open(first) as file:
            wait_until(lambda: not first.exists())
            assert time.time() - os.fstat(file.fileno()).st_mtime >= 0.4
        daemon.stop()
    assert not mine.exists() and all((store / name).exists() for name in others)


def test_retention_by_size(host, target):
    options = ["--calls", "serve_*", "--max-overhead", "off", "--max-size", "256K"]
    with daemon_on(host, "-p", target, *options) as daemon:
        first = daemon.files()[0]
        wait_until(lambda: not first.exists())
        daemon.ctl("pause")
        assert daemon.status()["bytes"] == sum(file.stat().st_size for file in daemon.files())
        assert 0 < daemon.status()["bytes"] <= 256 << 10


def test_two_daemons_share_nothing(host, sleeper):
    with daemon_on(host, "-p", sleeper) as daemon:
        for directory, socket, words in (
            ("store/", "spare", "another daemon is using store/"),
            ("other", "socket", "socket is in use"),
        ):
            second = host.profbpf("daemon", "-p", sleeper, "--dir", directory, "--socket", socket)
            assert second.returncode == 1 and words in second.stderr
        assert daemon.status()["pid"] == daemon.process.pid


def test_kill_9_loses_at_most_a_second_and_it_starts_again(host, target):
    with daemon_on(host, "-p", target, "--listen", "127.0.0.1:0") as daemon:
        os.kill(daemon.child("record"), signal.SIGKILL)
        os.kill(daemon.child("server"), signal.SIGKILL)
        wait_until(lambda: daemon.log.count("Profiling ") == 2)
        assert daemon.metrics()["restarts_total"] == 1
        children = [daemon.child("record"), daemon.child("server")]
        time.sleep(0.3)
        killed_at = time.time_ns()
        daemon.process.kill()
        wait_until(lambda: not any(Path(f"/proc/{pid}/fd/0").exists() for pid in children))
    run = dump_of(host, daemon.files()[-1])[0]
    assert run["truncated"] and killed_at - run["time_ns"] - run["duration_ns"] < 1.2e9
    with daemon_on(host, "-p", target, "--listen", daemon.address) as again:
        again.stop()


def test_a_full_disk_is_reported_and_survived(host, target):
    options = ["-p", target, "--window", "200ms", "-F", 1999, "--listen", "127.0.0.1:0"]
    with daemon_on(host, *options, before=on_a_small_disk("64k", taken="56k")) as daemon:
        daemon.await_log("No space left on device")
        assert daemon.get("/healthz")[0] == 503 and "No space" in daemon.status()["trouble"]
        assert "No space" in daemon.get("/healthz")[1]
        assert daemon.get("/healthz", Host="stranger.example")[:2] == (503, "down\n")
        daemon.await_windows(1)
        store = Path(f"/proc/{daemon.process.pid}/cwd/store")
        (store / "ballast").unlink()
        daemon.await_log("being written again")
        daemon.ctl("pause")
        run = json.loads(daemon.get("/summary")[1])["run"]
        assert run["samples"] + run["lost"]["not_written"] == daemon.status()["samples"]
        assert daemon.get("/healthz")[0] == 200


def test_a_slow_or_failing_command_holds_nothing_up(host, sleeper):
    command = "test -e once && exec sleep 0.7; touch once; exit 3"
    with daemon_on(host, "-p", sleeper, "--window", "10ms", "--exec", command) as daemon:
        daemon.await_log("slower than the windows")
        assert "ended with status 3" in daemon.log


@pytest.mark.core
@pytest.mark.portable
@pytest.mark.alone
def test_on_each_kernel(machine, build):
    options = [*PLACES, "--window", 1, "--interval", 0.2, "--off-cpu"]
    ran = machine.profbpf("daemon", *options, "--", build("waits.c"), "storm", 1.5)
    assert ran.returncode == 0, ran.stderr
    whole = json.loads(machine.profbpf("report", "store", "--format", "json").stdout)
    blocked = column(whole["off_cpu"], "total_ns")
    run, own = whole["run"], machine.measured()
    rests = run["duration_ns"] - run["sampled_ns"]
    assert blocked["long_nap"] / run["scale"] == Between(
        0.97 * own.total("long_nap.blocked") - rests, 1.03 * own.total("long_nap")
    )
    assert not [name for name, ns in blocked.items() if ns and name.startswith("bpf_")]
