"""`ullage report`, and its page in a real browser."""

import json
import pickle
import random
import re
import shutil
from itertools import accumulate

import pytest
from playwright.sync_api import sync_playwright

from harness import MIB, TIMEOUT, public_snapshots, succeeded
from recordings import TRACE_HEADER, Snapshot, at, frame, record, sample_snapshot, sample_trace

TIMELINE = "#timeline canvas"


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if program is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path=program, args=[offline])


@pytest.fixture
def page(chromium, ullage):
    """A new page. Whatever the test does there must stay offline, and leave the console empty."""
    page = chromium.new_page(viewport={"width": 1152, "height": 900}, color_scheme="light")
    page.set_default_timeout(TIMEOUT * 1000)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    wait_for_drawing(page)
    page.close()
    assert complaints == []
    assert requests == [(ullage.folder / "report.html").as_uri()]


def wait_for_drawing(page):
    page.evaluate("new Promise((f) => requestAnimationFrame(() => requestAnimationFrame(f)))")


def show(page, path):
    page.goto(path.as_uri())
    wait_for_drawing(page)


def click(page, selector):
    page.click(selector)
    wait_for_drawing(page)


def point_at(page, selector, across=0.5, down=0.5):
    """Moves the pointer to those shares of an element's width and height."""
    element = page.locator(selector).first
    box = element.bounding_box()
    element.hover(position={"x": across * box["width"], "y": down * box["height"]})
    wait_for_drawing(page)


def drag(page, selector, start, end):
    point_at(page, selector, start)
    page.mouse.down()
    point_at(page, selector, end)
    page.mouse.up()
    wait_for_drawing(page)


def report(ullage, *inputs):
    succeeded(ullage.call("report", *inputs, "-o", "report.html"))
    return ullage.folder / "report.html"


def data_in(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text())[1])


def save(ullage, snapshot, name="job.pickle"):
    (ullage.folder / name).write_bytes(pickle.dumps(snapshot.data()))
    return name


def leaking_job(steps=20, frames=None):
    job = Snapshot()
    job.allocate(60 * MIB, at(1))
    for _ in range(steps):
        activations = job.allocate(40 * MIB, at(2))
        job.allocate(20 * MIB, frames or at(3))
        job.free(activations)
    job.allocate(40 * MIB, at(2))
    job.refuse(20 * MIB, 4 * MIB, frames or at(3))
    return job


def colour_at(page, selector, across, down):
    """The name of the page's colour that a canvas has there."""
    return page.evaluate(f"""() => {{
        const canvas = document.querySelector("{selector}");
        const place = [canvas.width * {across}, canvas.height * {down}, 1, 1];
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, ...place.map(Math.floor), 0, 0, 1, 1);
        const [...parts] = copy.getImageData(0, 0, 1, 1).data.slice(0, 3);
        const colour = "#" + parts.map((part) => part.toString(16).padStart(2, "0")).join("");
        const style = getComputedStyle(canvas);
        return ["--site-0", "--site-1", "--site-2", "--other", "--idle"]
            .find((name) => style.getPropertyValue(name) === colour);
    }}""")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_verdict_comes_first_and_every_section_is_drawn(ullage, page, scheme):
    name = save(ullage, leaking_job())
    page.emulate_media(color_scheme=scheme)
    show(page, report(ullage, name))
    order = page.evaluate("[...document.querySelectorAll('section')].map((each) => each.id)")
    assert order == ["verdict", "timeline", "holders", "map", "allocators"]
    assert page.inner_text("h1") == "Out of memory on cuda:0: a leak"
    assert "job.py:3" in page.inner_text("#verdict")
    assert page.inner_text("summary").split()[:3] == ["job.py:3", "in", "<module>grows"]
    assert "400.0 MiB" in page.inner_text("summary")

    # The leak is the lowest band, and has outgrown the rest by the end.
    assert colour_at(page, TIMELINE, 0.95, 0.5) == "--site-0"
    assert colour_at(page, TIMELINE, 0.2, 0.5) is None
    assert colour_at(page, "#map canvas", 0.5, 0.02) == "--site-1"

    replayed = json.loads(succeeded(ullage.call("replay", name, "--json")).stdout)
    for fit in replayed["devices"][0]["allocators"].values():
        assert f"{fit['min_budget_bytes'] / MIB:.1f} MiB" in page.inner_text("#allocators")

    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)) > 128"
    assert page.evaluate(brightness) == (scheme == "light")
    click(page, "#theme")
    assert page.evaluate(brightness) == (scheme == "dark")
    assert colour_at(page, TIMELINE, 0.95, 0.5) == "--site-0"


def test_the_timeline_zooms_and_pans_and_names_what_is_under_the_pointer(ullage, page):
    def shown():
        found = re.search(r"changes (\d+) to (\d+)", page.inner_text("#timeline"))
        return int(found[1]), int(found[2])

    show(page, report(ullage, save(ullage, leaking_job(100))))
    _, length = whole = shown()
    drag(page, TIMELINE, 0.5, 0.6)
    first, last = shown()
    assert 0.45 * length < first < last < 0.6 * length
    page.keyboard.press("ArrowRight")
    assert shown()[0] > first
    point_at(page, TIMELINE)
    assert re.match(
        r"1\.\d\d GiB live, 1\.\d\d GiB reserved\nChange \d+", page.inner_text("#tooltip")
    )
    click(page, "#timeline button:last-of-type")
    assert shown() == whole


def test_the_map_shows_a_fragmented_segment_and_each_moment_has_its_own(ullage, page):
    job = Snapshot()
    start = job.reserve(240 * MIB)
    blocks = [job.place(start + index * 20 * MIB, 20 * MIB, at(index % 2)) for index in range(12)]
    for address in blocks[1::2]:
        job.free(address)
    job.refuse(50 * MIB, 0, at(9))
    show(page, report(ullage, save(ullage, job)))
    assert "120.0 MiB is reserved but free, in 6 gaps" in page.inner_text("#map")
    assert "The largest is 20.0 MiB, and the request was 50.0 MiB" in page.inner_text("#map")
    assert [colour_at(page, "#map canvas", 0.5, down) for down in (0.04, 0.12)] == [
        "--site-0",
        "--idle",
    ]
    point_at(page, "#map canvas", down=0.12)
    assert page.inner_text("#tooltip") == f"20.0 MiB free\nat {blocks[1]:#x}"
    click(page, "#holders button:nth-of-type(2)")
    assert "240.0 MiB" in page.inner_text("#holders h2") and "no gaps" in page.inner_text("#map")


def save_a_later_trace(ullage, *rank):
    header, _, *records = sample_trace()
    process = record(1, 4711, 1, 2**62, "0.1.0", *rank)
    (ullage.folder / "run.trace").write_bytes(b"".join([header, process, *records]))


def test_ranks_merge_and_the_one_that_failed_first_is_shown(ullage, page):
    names = [save(ullage, sample_snapshot(), f"rank{rank}.pickle") for rank in (10, 2)]
    names.append(save(ullage, leaking_job(), "rank3.pickle"))
    save_a_later_trace(ullage, 0)
    page.set_viewport_size({"width": 400, "height": 900})
    show(page, report(ullage, *names, "run.trace"))
    listed = re.findall(r"rank \d+, \S+", page.inner_text("#overview"))
    assert listed == ["rank 0, host", "rank 2, cuda:0", "rank 3, cuda:0", "rank 10, cuda:0"]
    assert "rank3.pickle" in page.inner_text("#verdict")
    click(page, "#overview tr:nth-child(2) button")
    assert page.inner_text("h1").startswith("cuda:0 peaked at 70.0 MiB")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_rank_that_spilled_first_is_named_across_machines(ullage, page):
    header, _, *records = sample_trace()[:7]
    for rank, start_ms, spill_ms in [(0, 1000, 900), (8, 1500, 100), (9, 1000, None)]:
        process = record(1, 4711, 1, start_ms * 10**6, "0.1.0", rank)
        spills = [record(10, spill_ms * 10**6, 0, 0, 0, 0, 0, 2 * MIB)] if spill_ms else []
        (ullage.folder / f"{rank}.trace").write_bytes(
            b"".join([header, process, *records, *spills])
        )
    show(page, report(ullage, "0.trace", "8.trace", "9.trace"))
    assert "The first to run out was rank 8" in page.inner_text("#overview")
    assert page.inner_text("#overview").count("spilled 2.0 MiB") == 2
    assert page.inner_text("h1").endswith(", and spilled")


def test_pytorchs_allocators_are_marked_as_cuda_only_for_the_host(ullage, page):
    save_a_later_trace(ullage)
    show(page, report(ullage, "run.trace", save(ullage, leaking_job())))
    names = "[...document.querySelectorAll('#allocators td:first-child')].map((td) => td.innerText)"
    modes = ["PyTorch, default", "PyTorch, expandable segments"]
    assert page.evaluate(names) == ["ullage", *modes]
    click(page, "#overview button[title$='run.trace']")
    assert page.evaluate(names) == ["ullage", *(f"{mode} (CUDA only)" for mode in modes)]
    page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text; }; 0")
    click(page, "#copy")
    assert page.evaluate("window.copied").count("(CUDA only)") == 2


def test_the_live_peak_has_one_colour_in_both_tables(ullage, page):
    show(page, report(ullage, *(save(ullage, leaking_job(), f"rank{n}.pickle") for n in (0, 1))))
    for table in ("#overview", "#allocators"):
        fills = f"[...document.querySelector('{table} .meter').querySelectorAll('.fill')]"
        colours = page.evaluate(f"{fills}.map((fill) => fill.style.background)")
        assert colours == ["var(--other)", "var(--accent)"]
    assert "Blue is the live peak" in page.inner_text("#allocators")


def test_the_peaks_line_is_named_beside_a_refusal_and_only_while_it_is_drawn(ullage, page):
    job = Snapshot()
    blocks = [job.allocate(20 * MIB, at(1)) for _ in range(100)]
    for address in blocks[:4]:
        job.free(address)
    job.refuse(200 * MIB, 0, at(2))
    show(page, report(ullage, save(ullage, job)))
    assert "live peak" in page.inner_text("#timeline .legend")
    drag(page, TIMELINE, 0.2, 0.4)
    assert "live peak" not in page.inner_text("#timeline .legend")


def test_names_stay_text_on_the_page_and_in_the_markdown(ullage, page):
    name = "</script><!--<script>window.ran=1</script><img src=x>``` /* data */ \u2028\x1b"
    job = leaking_job(frames=[frame("<b>\udcff.py", 3, name)])
    show(page, report(ullage, save(ullage, job, "<i>.pickle")))
    click(page, "summary")
    assert name[:-3] in page.inner_text("#holders .stack") and "<i>.pickle" in page.inner_text(
        "#verdict"
    )
    assert page.evaluate("[window.ran, document.querySelector('img, i')]") == [None, None]

    page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text; }; 0")
    click(page, "#copy")
    opening, *lines, closing = page.evaluate("window.copied").split("\n")[:-1]
    assert (opening, closing, lines[0]) == ("````text", "````", page.inner_text("h1"))
    assert any(line.startswith("  400.0 MiB  <b>") for line in lines)

    page.evaluate("navigator.clipboard.writeText = async () => { throw new Error(); }; 0")
    click(page, "#copy")
    assert page.evaluate("document.querySelector('dialog[open] textarea').value === window.copied")


def zigzag(step):
    return 2 * step if step >= 0 else -2 * step - 1


def million_events():
    """Bursts of blocks of any size from 3,000 lines, with one brief spike."""
    chance = random.Random(1)

    def burst(sizes):
        steps = [-(-size // 512) * 512 for size in sizes[:-1]]
        context = [(chance.randrange(10**7), 0, 0, 0, chance.randrange(1, 3001)) for _ in sizes]
        forth = zip(context, [0, *steps], sizes, strict=True)
        back = zip(context, [0, *reversed(steps)], reversed(sizes), strict=True)
        return b"".join(
            [record(6, *where, zigzag(step), size) for where, step, size in forth]
            + [record(7, *where, zigzag(-step), size) for where, step, size in back]
        )

    bursts = [burst([chance.randrange(1, 8 * MIB) for _ in range(25)]) for _ in range(200)]
    run = chance.choices(bursts, k=20_000)
    run.insert(12_345, burst([1024 * MIB]))
    sites = [record(5, id, 0, f"/a/long/way/down/module{id}.py", id, "f") for id in range(1, 3001)]
    return b"".join([TRACE_HEADER, record(2, 0, "cuda:0", 0, 0), *sites, *run])


def test_a_million_events_take_under_10_mb_and_keep_their_peak(ullage, page):
    (ullage.folder / "long.trace").write_bytes(million_events())
    path = report(ullage, "long.trace")
    assert path.stat().st_size < 10**7
    [view] = data_in(path)["views"]
    assert view["events"] >= 10**6
    assert max(accumulate(view["timeline"]["live"])) == 1024 * MIB
    show(page, path)
    assert "Each point is the highest of" in page.inner_text("#timeline")


def test_many_small_blocks_are_joined_in_the_map_without_losing_a_byte(ullage):
    blocks = [record(6, 1, 0, 0, 0, 0, zigzag(2048), 1024)] * 30_000
    trace = b"".join([TRACE_HEADER, record(2, 0, "host", 0, 0), *blocks])
    (ullage.folder / "run.trace").write_bytes(trace)
    layout = data_in(report(ullage, "run.trace"))["views"][0]["moments"][0]["map"]
    _, _, live, counts, _, _ = zip(*layout["pieces"], strict=True)
    assert (sum(live), sum(counts), layout["gaps"]) == (30_000 * 1024, 30_000, 29_999)
    assert len(live) < 15_000


def test_every_device_of_the_public_snapshots_is_shown_with_its_own_peaks(ullage, request):
    path = report(ullage, *sorted(public_snapshots().glob("*.pickle.zst")))
    page = request.getfixturevalue("page")
    views = data_in(path)["views"]
    for view in views:
        if timeline := view["timeline"]:
            assert max(accumulate(timeline["live"])) == view["live_peak_bytes"]
            assert max(accumulate(timeline["reserved"])) == view["recorded_reserved_peak_bytes"]
        for moment in view["moments"]:
            assert sum(piece[2] for piece in moment["map"]["pieces"]) == moment["live_bytes"]
    show(page, path)
    for row in range(1, len(views) + 1):
        click(page, f"#overview tbody tr:nth-child({row}) button")
        assert not re.search(r"NaN|undefined|\bnull\b|\[object", page.inner_text("main"))


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("-o out.html", 2, "Missing argument 'FILE...'"),
        ("job.pickle", 2, "Missing option '-o'"),
        ("job.pickle -o job.pickle", 2, "would replace the input"),
        ("-o job.pickle notes.txt", 2, "looks like a recording"),
        ("job.pickle absent.pickle -o out.html", 2, "'absent.pickle'"),
        ("notes.txt -o out.html", 2, "'notes.txt'"),
        ("empty.trace -o out.html", 2, "records no memory"),
        ("job.pickle -o absent/out.html", 1, "'absent/out.html'"),
    ],
)
def test_bad_usage_and_input_are_explained_and_write_nothing(ullage, arguments, status, complaint):
    save(ullage, sample_snapshot())
    (ullage.folder / "notes.txt").write_text("not a snapshot")
    (ullage.folder / "empty.trace").write_bytes(TRACE_HEADER)
    before = {path: path.read_bytes() for path in ullage.folder.iterdir()}
    outcome = ullage.call("report", *arguments.split())
    assert outcome.status == status and complaint in outcome.stderr
    assert {path: path.read_bytes() for path in ullage.folder.iterdir()} == before
