"""The HTML report, in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import graphfold
from support.command import EXAMPLE
from support.onnx import parse, weights


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The page must raise no error and ask for no other file."""
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    path = tmp_path / "report.html"

    def open_report(report):
        report.save(path)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert (complaints, requests) == ([], [path.as_uri()])


def test_the_example(show):
    report = graphfold.inspect(EXAMPLE)
    page = show(report)
    expect(page.locator("h1")).to_have_text("classifier.onnxtxt")
    expect(page.locator("#totals .card").first).to_contain_text(f"27 → {report.after.nodes}")
    before, after = (bar.bounding_box()["width"] for bar in page.locator("#ops tr", has_text="Add").locator("i").all())
    assert after / before == pytest.approx(report.after.ops["Add"] / 4, abs=0.01)

    expect(page.locator("#rules .card")).to_have_count(len(report.rules))
    card = page.locator("#rules .card", has_text="same-type-cast")
    expect(card.locator("[aria-label=before] .removed")).to_contain_text("Cast")
    expect(card.locator("[aria-label=after]")).not_to_contain_text("Cast")
    card.locator("summary").click()
    expect(card.locator("tbody")).to_contain_text("floats")

    page.fill("#query", "NORM1")
    expect(page.locator("#found tbody tr").first).to_contain_text("now part of conv1")
    page.fill("#query", "no such name")
    expect(page.locator("#found")).to_have_text("No node matches.")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_transposes_come_largest_first_with_reasons(show):
    text = """g (float[2, 3] a, float[1, 9, 9, 3] b) => (float[3, 2] small, float[1, 3, 9, 9] y) {
        small = Transpose(a) large = Transpose <perm = [0, 3, 1, 2]> (b) y = Conv(large, w)
    }"""
    page = show(graphfold.inspect(parse(text, w=weights(3, 3, 1, 1))))
    expect(page.locator("#transposes tbody tr")).to_contain_text(["large972 Bbefore it, input 'b'", "small24 B"])
    expect(page.locator("#rules")).to_be_hidden()


def test_names_stay_text(show):
    name = '</script><!--<b id="marked">$data\u202e\x1b'
    model = parse("g (float[n] x) => (float[n] y, int64[1] s) { a = Identity(x) y = __proto__(a) s = Shape(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[2].input[0] = f"{name}x"
    model.graph.node[0].name = model.graph.node[1].domain = name
    page = show(graphfold.inspect(model))
    page.fill("#query", "marked")
    page.locator("summary").first.click()
    expect(page.locator("#found")).to_contain_text(r'</script><!--<b id="marked">$data\u{202e}\u{1b}')
    expect(page.locator("#marked")).to_have_count(0)
    assert not {"\u202e", "\x1b"} & set(page.locator("main").text_content())


def test_a_large_report_shows_only_what_is_asked_for(show):
    model = parse("g (float[2] r0) => (float[2] y) { y = Sin(r5000) }")
    for index in range(5000):
        model.graph.node.add(op_type="Identity", input=[f"r{index}"], output=[f"r{index + 1}"])
    page = show(graphfold.inspect(model))
    page.fill("#query", "r")
    page.locator("summary").click()
    expect(page.locator("#found th").first).to_have_text("5,001 nodes")
    assert page.locator("*").count() < 1000
    page.locator("#found button").click()
    expect(page.locator("#found tbody tr")).to_have_count(125)
