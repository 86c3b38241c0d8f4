"""Labels as they change, and where they can be used. tests/snapshots/ has each kind of program."""

import json
import sqlite3

import pytest

from harness.bounds import Between, assert_shares
from harness.labels import (
    BY_ROUTE,
    SHARES,
    check_routes,
    check_routes_of_a_new_program,
    label_rows,
    samples_of,
    served_and_labelled,
    shares_of,
)
from harness.profiles import Profile, parse_folded
from harness.reports import column

core = pytest.mark.core

LIBRARY = ("-shared", "-fPIC")


def labels_of(profile):
    return [row["labels"] for row in label_rows(profile)]


@pytest.mark.parametrize("unwinder", [pytest.param("bpf", marks=core), "user"])
def test_every_sample_has_its_own_request_s_label(machine, build, unwinder):
    options = [*BY_ROUTE, *machine.often, "--unwinder", unwinder]
    check_routes(machine.attach(build("labels.c"), ["routes", 600], *options, cpu=0.6))


def test_only_the_handlers_count_as_requests():
    folded = (
        "route=/cart;main.serve_cart;fpsimd_preserve_current_state_[k] 1\n"
        "route=/cart;runtime.sigtramp;fpsimd_preserve_current_state_[k] 2\n"
        "(unlabelled);main;reserve_login;observe_search 3\n"
    )
    profile = Profile('{"run": {"samples": 6}}', folded)
    assert list(served_and_labelled(profile)) == [("route=/cart", "route=/cart", 1)]


def test_scopes_pools_and_children(host, build):
    program = build("labels.c")
    sets = [
        "step=parse|tenant=inner",
        "tenant=outer",
        "step=child|tenant=outer",
        "step=pool|tenant=inner",
        "",
    ]
    counts = samples_of(host.attach_held(program, ["nesting", 0.4], *host.often))
    assert_shares(counts, dict.fromkeys(sets, 1))


@core
def test_sizes_and_odd_text(machine, build):
    profile = machine.record("--", build("labels.c"), "sizes", 0.3 * machine.slowness)
    full = {chr(ord("A") + i) + "k" * 63: "v" * 256 for i in range(14)}
    assert labels_of(profile)[0] == full | {"k" * 64 + "…": "€" * 85 + "…", "odd": "\x1b[2J�|="}
    assert any("some are left out" in note for note in profile.run["notes"])
    assert "\x1b" not in machine.profbpf("report", "run.pbpf", "--view", "labels").stdout


def test_plug_ins_share_the_program_s_labels(host, build):
    flags = [("-s",), ("-fvisibility=hidden", "-fuse-ld=lld")]
    libraries = [build("labelled.c", *LIBRARY, *each) for each in flags]
    program = build("labels.c")
    profile = host.attach_held(program, ["plugins", 0.2, *libraries], *host.often)
    counts = samples_of(profile)
    assert_shares(counts, {f"route={route}|tenant=a": share for route, share in SHARES.items()})
    assert not [key for key in counts if "route" in key and "tenant=a" not in key]
    assert counts.total() - counts[""] == profile.samples_in(0.4)


@pytest.mark.parametrize("flags", [(), ("-DOTEL",)], ids=" ".join)
def test_a_library_that_is_loaded_later(host, build, flags):
    library = build("labelled.c", *LIBRARY, *flags)
    host.record(*BY_ROUTE, "-F", 1999, "--", build("loader.c"), 0.5, library)
    check_routes_of_a_new_program(host)


def test_the_ids_of_opentelemetry(host, build):
    host.record(*BY_ROUTE, "-F", 1999, "--", build("labelled.c", "-DOTEL", "-rdynamic"), 0.5)
    check_routes_of_a_new_program(host)
    first = json.loads(host.profbpf("report", "run.pbpf", "--format", "json").stdout)["labels"][0]
    ids = {"trace_id": "ab" + "00" * 14 + "01", "span_id": "cd" + "00" * 6 + "02"}
    assert first["labels"] == {"route": "/search"} | ids


def test_an_unknown_version_is_refused_by_name(host, build, tmp_path):
    version = host.shell("go env GOVERSION").stdout.strip().encode()
    program = tmp_path / "future"
    program.write_bytes(build("golabels").read_bytes().replace(version, b"go1.99" + version[6:]))
    program.chmod(0o755)
    go = host.record("--", program, "routes", 0.2)
    assert "labels" not in go.summary and "Go 1.99 is newer" in " ".join(go.run["notes"])


def test_labels_end_with_the_program(host, build):
    script = f"{build('golabels')} routes 0.2; exec {build('split.c')} 0.2"
    host.record("--", "sh", "-c", script)
    later = host.profbpf("report", "run.pbpf", "--process", "split", "--format", "json")
    assert "labels" not in json.loads(later.stdout)


def test_request_ids_overflow_and_the_other_keys_stay_exact(host, build):
    profile = host.record("-F", 9999, "--", build("labels.c"), "request_ids", 1)
    requests = {labels.get("request") for labels in labels_of(profile)} - {None}
    assert len(requests) == 4097 and "[overflow]" in requests
    assert any("request has over 4,096 values" in note for note in profile.run["notes"])
    tenants = host.profbpf("report", "run.pbpf", "--label-keys", "tenant", "--format", "json")
    counts = column(json.loads(tenants.stdout)["labels"], "samples", by="key")
    assert_shares(counts, {"tenant=large": 3, "tenant=small": 1})
    assert "over 4,096 values" in host.profbpf("report", "run.pbpf", "--format", "csv").stderr
    table = host.profbpf("report", "run.pbpf").stdout
    assert " tenant=large\n" in table and "Not split by request" in table


def test_only_the_chosen_keys_are_recorded(host, build):
    options = ["-F", 9999, "--label-keys", "other, tenant"]
    profile = host.record(*options, "--", build("labels.c"), "request_ids", 0.6)
    assert shares_of(profile).keys() - {""} == {"tenant=large", "tenant=small"}
    assert not any("4,096 values" in note for note in profile.run["notes"])


@core
def test_waits_have_labels_even_if_they_began_before(machine, build):
    profile = machine.attach_held(build("labels.c"), ["waits", 0], "--off-cpu")
    blocked, own = column(profile.summary["labels"], "blocked_ns", by="key"), machine.measured()
    assert blocked["job=stuck"] == Between(
        own.total("long") + own.total("short"), profile.run["duration_ns"]
    )
    assert blocked["job=long"] == Between(0.97 * 20 * 30e6, own.total("long"))
    assert blocked["job=short"] == Between(0.97 * 20 * 10e6, own.total("short"))
    options = ["--label", "job=stuck", "--type", "off_cpu", "-o", "-", "--output-format", "folded"]
    (stack,) = parse_folded(machine.profbpf("report", "run.pbpf", *options).stdout)
    assert "stuck" in stack
    trace = machine.profbpf("report", "run.pbpf", "-o", "-", "--output-format", "trace").stdout
    waits = [event for event in json.loads(trace)["traceEvents"] if event.get("cat") == "wait"]
    assert {"job": "long"} in [event["args"].get("labels") for event in waits]


def test_every_format_carries_them(host, build):
    names = ["l.svg", "l.html", "l.json", "l.sqlite", "l.pb.gz"]
    live = host.record(
        *BY_ROUTE,
        *host.often,
        *(f"-o{name}" for name in names),
        "--",
        build("labels.c"),
        "routes",
        0.3,
    )
    assert all("route=/cart" in host.read(name) for name in names[:3])
    imported = host.profbpf("report", "l.pb.gz", "--group-by", "route", "--format", "json")
    assert json.loads(imported.stdout)["labels"] == live.summary["labels"]
    with sqlite3.connect(host.directory / "l.sqlite") as database:
        query = """SELECT sum(cpu_ns) FROM samples JOIN labels USING (label_set_id)
            WHERE value = '/search'"""
        assert database.execute(query).fetchone() == (live.summary["labels"][0]["cpu_ns"],)


def test_other_profilers_can_find_them(host, build):
    library = build("labelled.c", *LIBRARY, "-s")
    exported = host.shell(f"nm -D --defined-only {library}").stdout.split()
    assert {"custom_labels_abi_version", "custom_labels_current_set"} <= set(exported)
