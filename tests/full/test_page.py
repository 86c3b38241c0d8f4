"""The HTML report, in Chromium."""

import pytest
from selenium.webdriver import Keys

from harness import WORKLOADS
from harness.browsers import chromium
from harness.pages import Page
from harness.scenes import HOSTILE_NAMES, LOSS, NO_UNWIND_DATA, NOTE, Scene, convert

# One worker runs them, in one browser.
pytestmark = pytest.mark.xdist_group("page")


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


@pytest.fixture
def open_page(browser, host):
    yield lambda source, view="": Page(browser, convert(host, "html", source), view)
    # A script's error would be here, and so would a request, as the page's policy blocks all.
    assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []


def shop():
    """Ten seconds. The web process parses in the first half, and renders in the second."""
    scene = Scene()
    scene.process(0, 7, "web")
    scene.thread(0, 7, 8, "worker")
    scene.process(0, 9, "db")
    for i in range(40):
        parse = ("parse", "src/parse.c", 12 if i % 4 else 30)
        scene.sample(1000 + 50 * i, ["main", parse, "copy"], labels={"route": "/cart"})
    for i in range(20):
        scene.sample(6000 + 50 * i, ["main", "render", "render", "copy"], tid=8, weight=20)
    for i in range(20):
        scene.sample(9050 + 50 * i, ["main", "operator[]"], pid=9)
    return scene


WHOLE_SHOP = {
    "": 1000,
    "main": 1000,
    "main;parse": 400,
    "main;parse;copy": 400,
    "main;render": 400,
    "main;render;render": 400,
    "main;render;render;copy": 400,
    "main;operator[]": 200,
}


def test_a_live_profile_shows_the_summarys_figures(browser, host, build):
    profile = host.record("-o", "live.html", "--", build("split.c"), 0.5)
    page = Page(browser, host.directory / "live.html")
    weights = page.weights(unit=1)
    assert weights[""] == profile.run["cpu_ns"]
    sixty = next(path for path in weights if path.endswith("main;sixty"))
    assert weights[sixty] == profile.function("sixty")["total_ns"]
    call = (WORKLOADS / "split.c").read_text().splitlines().index("\tburn(6 * unit);") + 1
    assert any(f"split.c:{call} " in line for line in page.tooltip(sixty))
    assert page.rows()[0][2:] == ["burn", "split"]
    assert page.run("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_time_off_the_cpu(browser, host, build):
    run = host.record("--type", "wall", "-o", "live.html", "--", build("waits.c"), "naps", 0.5).run
    page = Page(browser, host.directory / "live.html")
    assert page.weights(unit=1)[""] == run["cpu_ns"] + run["blocked_ns"] + run["runqueue_ns"]
    page.press("Time blocked")
    assert page.weights(unit=1)[""] == run["blocked_ns"]
    assert browser.get_log("browser") == []


def test_memory(browser, host, build):
    program = build("blocks.c", "-D_GNU_SOURCE")
    heap = host.record("--alloc", "-o", "live.html", "--", program, "leak").run["heap"]
    page = Page(browser, host.directory / "live.html")
    for title, key in ("Bytes allocated", "bytes"), ("Live bytes", "live_bytes"):
        page.press(title)
        assert page.weights(unit=1)[""] == heap[key]
    assert "peak of 12.9 MB" in page.text("heap-title")
    assert browser.get_log("browser") == []


def test_zooming(open_page):
    page = open_page(shop())
    assert page.weights() == WHOLE_SHOP
    page.zoom("main;parse")
    widths = {path: box["width"] for path, box in page.boxes().items()}
    assert widths == {"": 1, "main": 1, "main;parse": 1, "main;parse;copy": 1}
    assert "zoomed to parse (40.0%)" in page.text("shown")
    page.zoom("main")
    assert page.weights() == WHOLE_SHOP
    page.zoom("main;render")
    page.type(Keys.ESCAPE)
    assert page.weights() == WHOLE_SHOP


def test_tooltips_give_files_and_lines(open_page):
    assert open_page(shop()).tooltip("main;parse") == [
        "parse",
        "shop",
        "Total 400 ms (40.0%)",
        "Self 0 (0.0%)",
        "src/parse.c:12 · 75.0%",
        "src/parse.c:30 · 25.0%",
    ]


def test_the_inverted_view_starts_from_what_ran(open_page):
    page = open_page(shop())
    page.press("Inverted")
    assert page.weights() == {
        "": 1000,
        "copy": 800,
        "copy;parse": 400,
        "copy;parse;main": 400,
        "copy;render": 400,
        "copy;render;render": 400,
        "copy;render;render;main": 400,
        "operator[]": 200,
        "operator[];main": 200,
    }
    page.type("i")
    assert page.weights() == WHOLE_SHOP


def test_searching(open_page):
    page = open_page(shop())
    plain = page.colour("main;render")
    for query, found in {
        "operator[]": "Matched 200 ms (20.0%)",
        "/^(parse|copy)$/": "Matched 800 ms (80.0%)",
        '"pars"': "Matched 0 (0.0%)",
        "/(/": "Not a valid regular expression",
        "REND": "Matched 400 ms (40.0%)",
    }.items():
        page.type(Keys.ESCAPE, "/", query)
        assert page.text("matched") == found
    assert page.colour("main;render") == page.colour("main;render;render") != plain
    assert page.colour("main;render") != page.colour("main;parse") == page.colour("main")
    assert [row[2] for row in page.rows()] == ["render"]


def test_switching_the_profile_type(open_page):
    page = open_page(shop())
    page.press("Samples")
    weights = page.weights(unit=1)
    assert (weights[""], weights["main;parse"], weights["main;render"]) == (80, 40, 20)
    assert page.rows()[0][:3] == ["60 75.0%", "60 75.0%", "copy"]


def test_filters_narrow_the_graph_and_the_tables(open_page):
    page = open_page(shop())
    page.choose("process", "web (7)")
    assert page.weights()[""] == 800
    assert page.options("thread") == ["All threads", "web (7)", "worker (8)"]
    page.choose("thread", "worker (8)")
    assert {row[2] for row in page.rows()} == {"main", "render", "copy"}
    page.choose("label", "route=/cart")
    assert page.text("empty") == "No samples pass these filters."
    page.choose("thread", "All threads")
    assert set(page.weights()) == {"", "main", "main;parse", "main;parse;copy"}
    assert "40.0% of the run" in page.text("shown")
    page.press("Reset")
    assert page.weights() == WHOLE_SHOP


def test_a_range_is_selected_from_the_timeline(open_page):
    page = open_page(shop())
    page.drag_timeline(0.8, 0.5)
    assert set(page.weights().values()) == {400}
    assert "main;render" in page.weights()
    assert page.text("range").endswith("s ×")
    page.drag_timeline(0.3, 0.3)
    assert page.weights() == WHOLE_SHOP


def test_a_long_run_keeps_its_moments_in_few_buckets(open_page):
    scene = Scene()
    for hour in range(240):
        scene.sample(hour * 3_600_000, ["early" if hour < 100 else "late"])
    page = open_page(scene)
    assert page.weights() == {"": 2400, "early": 1000, "late": 1400}
    assert 128 <= page.run("return report.data.bucketCount") <= 256
    page.drag_timeline(0.1, 0.35)
    assert page.weights() == pytest.approx({"": 600, "early": 600}, abs=30)


def test_tables(open_page):
    page = open_page(shop())
    assert page.rows()[0] == ["800 ms 80.0%", "800 ms 80.0%", "copy", "shop"]
    page.press("Function")
    assert [row[2] for row in page.rows()] == ["copy", "main", "operator[]", "parse", "render"]
    assert page.rows()[-1][1] == "400 ms 40.0%", "recursion counts once"
    page.press("Total")
    assert page.rows()[0][2] == "main"
    page.press("Total")
    assert page.rows()[0][2] == "operator[]"
    page.press("Call paths")
    assert len(page.rows()) == 3
    assert ["400 ms 40.0%", "main › parse › copy"] in page.rows()
    page.press("Labels")
    assert page.rows() == [["600 ms 60.0%", "(unlabelled)"], ["400 ms 40.0%", "route=/cart"]]
    page.press("Threads")
    assert ["400 ms 40.0%", "worker", "8", "web (7)"] in page.rows()
    page.press("Processes")
    assert page.rows() == [["800 ms 80.0%", "web", "7"], ["200 ms 20.0%", "db", "9"]]
    page.click_row(1)
    assert page.weights() == {"": 200, "main": 200, "main;operator[]": 200}


def test_the_address_holds_the_view(open_page):
    page = open_page(shop(), "process=99&range=9,2&zoom=x&type=y&label=z&table=constructor")
    assert page.weights() == WHOLE_SHOP
    page.choose("thread", "worker (8)")
    page.press("Inverted")
    page.zoom("copy;render")
    view = page.boxes(), page.text("shown")
    page.browser.refresh()
    assert (page.boxes(), page.text("shown")) == view


def test_light_and_dark(open_page, browser):
    def look():
        background = page.run("return getComputedStyle(document.documentElement).backgroundColor")
        return background, page.colour("main")

    looks = {}
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        page = open_page(shop())
        looks[scheme] = look()
    assert looks["dark"][0] != looks["light"][0]
    assert sum(looks["dark"][1]) < sum(looks["light"][1])
    page.find("theme").click()
    assert look() == looks["dark"]


def test_a_partial_profile_does_not_look_whole(open_page, host):
    assert open_page(shop()).text("warning") == ""
    scene = shop()
    for _ in range(20):
        scene.sample(10_000, ["orphan"], end=NO_UNWIND_DATA)
    scene.add(LOSS, 10_000, value=1234, flags=1)
    scene.add(NOTE, 10_000, text="libjit.so has no symbols")
    page = open_page(scene.save(host.directory / "cut.pbpf", is_whole=False))
    for words in ("cut short", "lost", "20.0% of the stacks are incomplete", "libjit.so"):
        assert words in page.text("warning")
    for words in ("1,234 events", "80 of 100 stacks", "20 stacks: reached code", "libjit.so"):
        assert words in page.text("findings")


def test_any_name_stays_text(open_page):
    scene = Scene(target=HOSTILE_NAMES[0])
    for pid, name in enumerate(HOSTILE_NAMES, 1):
        scene.process(pid, pid, name)
        scene.sample(pid, [(name, name, 1)], pid=pid, labels={name: name})
        scene.add(NOTE, pid, text=name)
    scene.sample(20, [b"\x1b[2J\xff\n" + "\u202e".encode()])
    page = open_page(scene)
    assert page.text("target") == HOSTILE_NAMES[0]
    assert set(page.weights()) == {"", *HOSTILE_NAMES, "\\x1b[2J\ufffd\\x0a\\u202e"}
    for pid, name in enumerate(HOSTILE_NAMES, 1):
        assert page.tooltip(name)[0] == name
        assert f"Note: {name}" in page.text("findings")
        assert f"{name} ({pid})" in page.options("process")
    for table in ("Functions", "Call paths", "Processes", "Threads", "Labels"):
        page.press(table)
        assert all(name in page.text("table") for name in HOSTILE_NAMES)
    assert page.run("return [window.hacked, document.images.length]") == [None, 0]


def test_an_import_shows_only_what_it_has(open_page):
    page = open_page("main;a 30\nmain;b 5000000000\n")
    assert page.weights(unit=1)["main"] == 5_000_000_030
    assert (page.text("types"), page.text("warning")) == ("Samples", "")
    assert not any(page.find(id).is_displayed() for id in ("timeline", "process", "label"))
    assert "complete" not in page.text("figures")
    assert "do not say what was lost" in page.text("findings")


def test_an_empty_profile(open_page):
    page = open_page(Scene())
    page.press("Inverted")
    page.press("Call paths")
    assert (page.text("empty"), page.rows()) == ("This profile has no samples.", [])


def test_the_deepest_stack_can_be_scrolled_to(open_page):
    page = open_page(";".join(["recurse"] * 8000) + ";leaf 1\n")
    page.run("byId('flame-view').scrollTop = 1e9")
    height = page.find("flame").size["height"]
    page.move_to(page.actions(), "flame", 0.5, height - 8).perform()
    assert page.text("tooltip").splitlines()[0] == "leaf"


def test_many_stacks(open_page):
    page = open_page("".join(f"main;g{i % 50};f{i} {1 + i // 99_999}\n" for i in range(100_000)))
    assert page.weights(unit=1)["main"] == 100_001
    page.move_to(page.actions(), "flame", 0.01, page.find("flame").size["height"] - 8).perform()
    assert page.text("tooltip") == "2,000 frames too narrow to draw (2.0%)"
    assert page.text("rows") == "20 of 100,051 rows"
    assert page.rows()[0][2] == "f99999"
    page.press("Show more")
    assert len(page.rows()) == 220


def test_the_causes_of_stalls(browser, host):
    host.record("--coro", "-o", "live.html", "--", "/usr/bin/python3", WORKLOADS / "blockers.py")
    rows = Page(browser, host.directory / "live.html").text("stalls").splitlines()
    (row,) = (row.split() for row in rows if "frequent" in row)
    assert (row[2], row[-3].split(":")[0], row[-2:]) == ("30", "blockers.py", ["handle"] * 2)
