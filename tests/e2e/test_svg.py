"""The flame graph that -o FILE.svg draws."""

import pytest

from harness.pictures import Picture


def draw(host, folded, *options):
    (host.directory / "in.folded").write_bytes(folded)
    result = host.profbpf("report", "in.folded", "-o", "out.svg", *options)
    assert result.returncode == 0, result.stderr
    return Picture(host.directory / "out.svg")


def test_a_recording_is_drawn_to_scale(host, build):
    profile = host.record("-o", "live.svg", "-F", 1999, "--", build("split.c"), 0.5)
    picture = Picture(host.directory / "live.svg")
    for name in ("sixty", "thirty", "ten"):
        assert picture.share(name) == pytest.approx(profile.share(name), abs=0.002)
    assert picture.box("sixty").name == "sixty in split"
    assert f"{profile.samples:,} samples at 1999 Hz" in picture.text
    assert "Incomplete" not in picture.text

    host.profbpf("report", "run.pbpf", "-o", "replayed.svg")
    assert Picture(host.directory / "replayed.svg").boxes == picture.boxes

    host.shell("head -c -10 run.pbpf >cut.pbpf")
    host.profbpf("report", "cut.pbpf", "-o", "cut.svg")
    assert "Lower bounds: the recording was cut short" in Picture(host.directory / "cut.svg").text


def test_counts_without_times(host):
    picture = draw(host, b"main;parse;next_[i] 30\nmain;emit;write_[k] 50\nmain 20\n")
    main, emit, parse = (picture.box(name) for name in ("main", "emit", "parse"))
    assert main.figures == "100 samples, 100.0% (self 20.0%)"
    assert picture.share("emit") == pytest.approx(0.5, abs=0.001)
    assert (emit.x, emit.y) == (main.x, parse.y)
    assert parse.x == pytest.approx(emit.x + emit.width, abs=1)
    assert parse.y < main.y
    assert "CPU" not in picture.text

    kernel, inlined = picture.box("write"), picture.box("next")
    assert (kernel.name, inlined.name) == ("write (kernel)", "next (inlined)")
    assert kernel.colour[0] < kernel.colour[1] and main.colour[0] > main.colour[1]
    assert sum(inlined.colour) > sum(main.colour)


def test_names_stay_text(host):
    shown = {
        b"</title><script>alert(1)</script>": "</title><script>alert(1)</script>",
        b"a&b]]>\"'<!--": "a&b]]>\"'<!--",
        b"\x01\x1b[2J": r"\x01\x1b[2J",
        b"bad\xff\xef\xbf\xbe\xef\xbf\xbf": "bad\ufffd\ufffd\ufffd",
        "\u202eright".encode(): r"\u202eright",
    }
    picture = draw(host, b"".join(name + b" 1\n" for name in [*shown, "語".encode() * 2000]))
    assert {box.name for box in picture.boxes} > set(shown.values())
    assert picture.tags == {"svg", "style", "rect", "circle", "text", "g", "title"}
    [wide] = [box for box in picture.boxes if "語" in box.name]
    assert wide.label.endswith("語…") and len(wide.label) * 11 < wide.width
    assert len(wide.name) <= 300


def test_an_empty_profile(host):
    picture = draw(host, b"main 1\n", "--function", "absent")
    assert "No samples" in picture.text
    assert not picture.boxes


def test_a_huge_profile_stays_small(host):
    wide = [f"main;a{i % 3000};b;c;d;e;f{i} {1 + i % 3000 // 1000}\n" for i in range(60000)]
    deep = ";".join(["down"] * 5000) + " 30000\n"
    picture = draw(host, "".join([*wide, deep]).encode())
    assert 1000 < len(picture.boxes) <= 10000
    assert (host.directory / "out.svg").stat().st_size < 3e6
    assert picture.share("main") == pytest.approx(0.8, abs=0.001)
    assert "Too narrow to draw" in picture.text
    assert "Too deep to draw: 4,745 frames" in picture.text
    assert picture.box("all").y < picture.box("main").y, "a tall graph starts with its root"
