"""The HTML report, in a real Chromium."""

import shutil

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

import graphfold
from graphfold.errors import VerificationError
from graphfold.extend import Limit, Target, rule
from graphfold.ops.families.elementwise import Neg, Tanh
from support.command import EXAMPLE
from support.onnx import parse, weights
from support.reported import NORM, norm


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

    def open_report(report=None):
        if report is not None:
            report.save(path)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not complaints and set(requests) <= {path.as_uri()}


def test_the_example(show):
    report = graphfold.inspect(EXAMPLE)
    page = show(report)
    expect(page.locator("h1")).to_have_text("classifier.onnxtxt")
    expect(page.locator("#totals .card").first).to_contain_text(f"27 → {report.after.nodes}")
    before, after = (bar.bounding_box()["width"] for bar in page.locator("#ops tr", has_text="Add").locator("i").all())
    assert after / before == pytest.approx(report.after.ops.get("Add", 0) / 4, abs=0.01)

    expect(page.locator("#rules .card")).to_have_count(len(report.rules))
    card = page.locator("#rules .card", has_text="same-type-cast")
    expect(card.locator("[aria-label=before] .removed")).to_contain_text("Cast")
    expect(card.locator("[aria-label=after]")).not_to_contain_text("Cast")
    card.locator("summary").click()
    expect(card.locator("tbody")).to_contain_text("floats")

    page.fill("#query", "NORM1")
    expect(page.locator("#found tbody tr").first).to_contain_text("now part ofconv1 Conv")
    page.fill("#query", "no such name")
    expect(page.locator("#found")).to_have_text("No node matches.")


def test_a_phone_gets_drawings_at_full_size_and_links_to_the_sections(show):
    page = show(graphfold.inspect(EXAMPLE))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    widths = page.locator(".sketch rect").evaluate_all("all => all.map(box => box.getBoundingClientRect().width)")
    assert min(widths) > 99
    expect(page.locator("nav a")).to_have_text(page.locator("section:visible h2").all_text_contents())
    page.click("nav >> text=Changes by rule")
    expect(page.locator("#rules h2")).to_be_in_viewport()
    expect(page.locator("nav")).to_be_in_viewport()


def test_a_fused_node_tells_its_story_and_leads_to_its_origins(show):
    report = graphfold.inspect(norm())
    (fused,) = [node for node in report.to_dict()["nodes"] if node["fate"] == "new" and "constant" not in node]
    page = show(report)
    page.fill("#query", "LayerNormalization")
    story = page.locator("#found tbody td").last
    expect(story).to_contain_text(f"made by {fused['made_by']} · --skip {fused['made_by']}")
    expect(story).to_contain_text(f"then changed by {fused['changed_by'][-1]} · --skip {fused['changed_by'][-1]}")
    expect(story).not_to_contain_text("epsilon")
    story.get_by_text("more").click()
    assert set(story.locator("button code").all_text_contents()) >= {*NORM, "epsilon"}
    story.get_by_text("again").click()
    expect(page.locator("#found tbody")).to_contain_text("merged into centred Sub")


def test_a_new_node_is_found_by_its_name_in_the_written_file(show, tmp_path):
    onnx.save(norm(), tmp_path / "in.onnx")
    page = show(graphfold.optimize_file(tmp_path / "in.onnx", tmp_path / "out.onnx"))
    for name in onnx.load(tmp_path / "out.onnx").graph.node[0].input[1:]:
        page.fill("#query", name)
        expect(page.locator("#found tbody td").first).to_contain_text(name)
        expect(page.locator("#found tbody td").first).not_to_contain_text("in the original")


@pytest.mark.parametrize(
    ("last", "headline"), [("Sin", "Verification failed."), ("RandomNormalLike", "Verification could not be done.")]
)
def test_a_failed_verification_is_the_first_thing_seen(show, tmp_path, last, headline):
    pytest.importorskip("onnxruntime")

    @rule(Tanh)
    def careless(node, rw):
        return node.x

    model = parse(f"g (float[9] x) => (float[9] y) {{ t = Tanh(x) y = {last}(t) }}")
    with pytest.raises(VerificationError):
        graphfold.optimize(model, verify=True, extensions=[careless], report=tmp_path / "report.html")
    page = show()
    assert page.locator("body").inner_text().startswith(f"{headline} No model was written.")
    assert page.title().startswith("FAILED")
    expect(page.get_by_role("alert")).to_contain_text("--skip careless" if last == "Sin" else "")


def test_a_passed_verification_raises_no_alarm(show):
    pytest.importorskip("onnxruntime")
    page = show(graphfold.inspect(norm(), verify=True))
    expect(page.locator("#subtitle")).to_contain_text("· verified: ")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_ops_that_come_or_go_are_never_folded_away(show):
    busy = "Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Asinh Acosh Atanh".split()
    model = norm()
    for op in busy:
        model.graph.node.extend(onnx.helper.make_node(op, ["x"], [f"{op}{i}"]) for i in range(4))
        model.graph.output.add(name=f"{op}0")
    page = show(graphfold.inspect(model))
    expect(page.locator("#ops tbody")).not_to_contain_text("LayerNormalization")
    expect(page.locator("#appeared .chip")).to_contain_text(["LayerNormalization"])
    expect(page.locator("#disappeared")).to_contain_text("Sqrt")


def test_what_a_drawing_leaves_out_can_be_opened(show):
    chain = " ".join(f"r{i + 1} = Sin(r{i})" for i in range(30))
    page = show(graphfold.inspect(parse(f"g (float[2] r0) => (float[2] y) {{ y = Cos(r0) {chain} }}")))
    page.locator("figure button").click()
    expect(page.locator("#rules tbody button code")).to_have_count(30)


def test_estimates_name_the_sizes_that_they_assume(show):
    text = """g (float[n, length, 8] x, float[2, 3] a) => (float[] y, float[] z) {
        p = MatMul(x, w) q = MatMul(x, w) s = Mul(p, q) y = Transpose <perm = [0, 2, 1]> (s) z = Transpose(a)
    }"""
    page = show(graphfold.inspect(parse(text, w=weights(8, 4))))
    for part in ("notes", "products", "transposes"):
        expect(page.locator(f"#{part}")).to_contain_text("estimates, for one inference with n=1, length=128")
    expect(page.locator("#products .bar")).to_have_text(["8.19 k", "4.1 k"])
    expect(page.locator("#transposes .number")).to_have_text(["about 2.05 kB", "24 B"])


def test_the_target_with_what_it_refused(show):
    chip = Target("chip", [Limit("no-atan", "Atan", "has no arc tangent")], like="onnxruntime")
    model = parse("g (float[2] x) => (float[2] y) { y = Atan(x) }")
    page = show(graphfold.inspect(model, target="chip", extensions=[chip]))
    expect(page.locator("#target p")).to_contain_text(
        "chip refuses or gets wrong 1 node of the original and 1 of the result"
    )
    expect(page.locator("#target table").first).to_contain_text("Atanchip has no arc tangenty")


def test_a_change_that_a_target_or_a_cap_stopped(show):
    chip = Target("chip", [Limit("no-neg", "Neg", "has no <b>Neg")], like="onnxruntime")

    @rule(Tanh)
    def mirrored(node, rw):
        return rw.make(Neg, node.x)

    text = "g (float[2] x) => (float[2] y, int64[9999] big) { y = Tanh(x) big = Range(a, b, c) }"
    page = show(graphfold.inspect(parse(text, a=0, b=9999, c=1), target="chip", extensions=[chip, mirrored]))
    expect(page.locator("#target tbody")).to_contain_text("mirroredit would make a Neg, and chip has no <b>Neg")
    expect(page.locator("#caps tbody")).to_contain_text("the file would grow")
    expect(page.locator("#declined")).to_be_hidden()


def test_the_signatures_of_a_saved_model(show, tmp_path):
    from support import graphdef, savedmodel

    spec = graphdef.floats(None, 4)
    source = savedmodel.export(tmp_path / "in", plain=lambda x=spec: {"y": -x}, total=lambda v=spec: {"sum": v + v})
    page = show(graphfold.inspect(source))
    expect(page.locator("#subtitle")).to_contain_text("SavedModel")
    expect(page.locator("#signatures tbody tr")).to_contain_text(["plainx float32 [", "totalv float32 ["])
    expect(page.locator("#notes")).to_contain_text("The result is for serving")


def test_transposes_come_largest_first_with_reasons(show):
    text = """g (float[2, 3] a, float[1, 9, 9, 3] b) => (float[3, 2] small, float[1, 3, 9, 9] y) {
        small = Transpose(a) large = Transpose <perm = [0, 3, 1, 2]> (b) y = Conv(large, w)
    }"""
    page = show(graphfold.inspect(parse(text, w=weights(3, 3, 1, 1))))
    expect(page.locator("#transposes tbody tr")).to_contain_text(
        ["large Transpose972 Bbefore it", "small Transpose24 B"]
    )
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
    assert page.locator("*").count() < 2000
    page.click("#found >> text=Show more")
    expect(page.locator("#found tbody tr")).to_have_count(125)
