"""The stepping page, in headless Chromium and in WebKit."""

import io
import os
import shutil
import subprocess

import pytest
from pictures import classified_image, integrator, xor_loss
from PIL import Image
from playwright.sync_api import sync_playwright
from selenium import webdriver

import nn
from autograd import Value, draw, mean
from autograd.engine.graph import nodes
from autograd.render.worked import TIMES

SLIDE = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
SIDEWAYS = PHONE | {"viewport": {"width": 780, "height": 360}}

# Clicks through both passes, and reports what is on screen at each step.
WALK = """() => {
    const seen = [], rectangle = (selector) => document.querySelector(selector).getBoundingClientRect();
    const within = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
    for (const pass of ["forward", "backward"]) {
        byId(pass).click();
        do {
            const svg = document.querySelector("main svg"), sums = byId("sums");
            seen.push({
                pass,
                inView: within(rectangle(".node.current .ring"), rectangle("main")),
                pixels: 12 * svg.getScreenCTM().a,
                fits: sums.scrollWidth <= sums.clientWidth && rectangle("footer").bottom <= innerHeight + 1,
                covers: !byId("more").hidden && rectangle("#more").top < rectangle("#sums").bottom,
                rows: [...byId("sends").rows].map((row) => [...row.cells].map((cell) => cell.textContent)),
            });
        } while (!byId("next").disabled && (byId("next").click(), true));
    }
    return seen;
}"""
PAGES = {
    "unfolded": lambda: draw(xor_loss(4), max_nodes=150),
    "network": lambda: draw(xor_loss(8, 8)),
    "images": lambda: draw(classified_image(2), fold="neuron"),
    "loop": lambda: draw(integrator(300)),
}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the page is tested in a browser, and there is no chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for each kind of screen, since opening a tab takes longer than most of these tests."""
    tabs = {}

    def tab(**options):
        if (key := repr(options)) not in tabs:
            tabs[key] = browser.new_page(offline=True, **{"reduced_motion": "reduce"} | options)
        return tabs[key]

    return tab


@pytest.fixture
def show(tab, tmp_path):
    """Opens a drawing's page. It must raise no error and ask for no other file."""
    pages, errors, requests = [], [], []
    listeners = {"pageerror": lambda error: errors.append(error), "request": lambda x: requests.append(x.url)}

    def show(drawing, **options):
        pages.append(page := tab(**SLIDE | options))
        for event, listener in listeners.items():
            page.on(event, listener)
        page.goto(drawing.save(tmp_path / "graph.html").as_uri())
        return page

    yield show
    for page in pages:
        page.mouse.move(0, 0)
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
    assert (errors, len(requests)) == ([], len(pages))


def gradients(page):
    """The first gradient written in each box."""
    return page.evaluate("boxes.map((box) => box.node.querySelector('.gradient text').textContent.trim())")


def square():
    x = Value(3.0, label="x")
    return x * x + 1


def test_after_the_last_step_the_gradients_are_those_of_backward(show):
    model = nn.MLP(2, [4, 1], output="sigmoid", seed=0)
    loss = mean(nn.binary_cross_entropy(model([a, b]), a ^ b) for a in (0, 1) for b in (0, 1))
    page = show(draw(loss, fold="none"))  # before backward, so that the page cannot copy the answers
    page.keyboard.press("End")
    loss.backward()
    expected = [node.grad for node in nodes([loss])]
    assert page.evaluate("boxes.map((box) => Number(box.node.dataset.grad))") == expected
    assert list(map(float, gradients(page))) == pytest.approx(expected, rel=5e-3)


def test_a_folded_page_ends_with_the_summaries_of_backward(show):
    model = nn.MLP(2, [8, 1], "tanh", seed=0)
    loss = mean(nn.mse(model([k / 10, 1]), 1) for k in range(20))
    page = show(draw(loss, fold="neuron"))
    page.keyboard.press("End")
    loss.backward()
    shown = [float(page.locator(f"#box{k} .gradient text").last.text_content()) for k in range(8)]
    sizes = [mean(abs(w.grad) for w in neuron.parameters()) for neuron in model.layers[0].neurons]
    assert shown == pytest.approx(sizes, rel=0.05)


def test_buttons_and_arrow_keys_step_both_ways_and_stop_at_the_ends(show):
    page = show(draw(square()))
    states = [["0", "0", "1"], ["0", "1", "1"], ["6", "1", "1"]]
    assert page.is_disabled("#back")
    for key, state in (
        ("ArrowLeft", 0),
        ("ArrowRight", 1),
        ("ArrowRight", 2),
        ("ArrowRight", 2),
        ("ArrowLeft", 1),
    ):
        page.keyboard.press(key)
        assert gradients(page) == states[state]
    for button, state in ("#back", 0), ("#next", 1), ("#next", 2):
        page.click(button)
        assert gradients(page) == states[state]
    assert page.is_disabled("#next")


def test_a_step_shows_upstream_times_local_being_added(show):
    page = show(draw(square() * 2))
    page.keyboard.press("End")
    rows = [" ".join(row.replace(TIMES, "").split()) for row in page.locator("#sends tr").all_inner_texts()]
    assert rows == ["x += 2 3 = 6 0 → 6", "x += 2 3 = 6 6 → 12"]
    assert page.locator(".edge.current").count() == 2


def test_labels_stay_text(show):
    labels = ["</script>", "<img src=x>", "<!--", 'a"b', "θ₁", "$svg", "end\\", "&lt;"]
    page = show(draw(mean(Value(1.0, label=label) for label in labels)))
    page.keyboard.press("End")
    assert page.locator("#sends td:first-child").all_text_contents() == labels
    for k, label in enumerate(labels):
        assert page.locator(f"#box{k} text").first.text_content() == label
        page.hover(f"#box{k}")
        assert page.inner_text("#details").splitlines()[:2] == [label, "value: 1.0"]


def test_pan_zoom_and_fit(show):
    page = show(draw(square()))
    where = page.locator("#box0").bounding_box
    start = where()
    page.mouse.move(300, 20)
    page.mouse.down()
    page.mouse.move(340, 50)
    page.mouse.up()
    assert (where()["x"] - start["x"], where()["y"] - start["y"]) == pytest.approx((40, 30), abs=1)
    page.mouse.wheel(0, -200)
    page.wait_for_function(f"boxes[0].node.getBoundingClientRect().width > {1.2 * start['width']}")
    page.click("#fit")
    assert where() == pytest.approx(start)


def check(steps):
    assert len(steps) > 15
    assert [step for step in steps if not (step["inView"] and step["pixels"] >= 11 and step["fits"])] == []
    assert not any(step["covers"] for step in steps)
    rows = [row for step in steps if step["pass"] == "backward" for row in step["rows"]]
    products = [list(map(float, row[2:7:2])) for row in rows if len(row) > 1 and row[4]]
    assert len(products) > 20
    assert [upstream * local for upstream, local, _ in products] == pytest.approx(
        [p[2] for p in products], rel=2e-2
    )


@pytest.mark.parametrize("screen", [SLIDE, PHONE, SIDEWAYS], ids=["slide", "phone", "sideways"])
@pytest.mark.parametrize("name", PAGES)
def test_at_every_step_the_box_is_in_view_and_readable_and_the_rows_multiply(show, name, screen):
    check(show(PAGES[name](), **screen).evaluate(WALK))


@pytest.mark.skipif(
    not all(map(shutil.which, ["WebKitWebDriver", "Xvfb"])), reason="needs WebKitWebDriver and Xvfb"
)
@pytest.mark.filterwarnings("ignore:setting remote_server_addr")  # Selenium warns of its own call
def test_the_same_holds_in_webkit(tmp_path):
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as screen:
        try:
            environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            service = webdriver.WebKitGTKService(shutil.which("WebKitWebDriver"), env=environment)
            service.send_remote_shutdown_command = lambda: None  # WebKit has none, and Selenium leaks the 404
            with webdriver.WebKitGTK(service=service) as webkit:
                webkit.set_window_size(1280, 720)
                webkit.get(draw(xor_loss(4), fold="rows").save(tmp_path / "graph.html").as_uri())
                still = "matchMedia = () => ({matches: true})"  # as if the user preferred no motion
                check(webkit.execute_script(f"{still}; return ({WALK})()"))
        finally:
            screen.terminate()


def pixels(page):
    return page.evaluate("12 * svg.getScreenCTM().a")


def test_the_view_keeps_a_chosen_zoom_and_glides_to_each_step(show):
    page = show(PAGES["unfolded"](), reduced_motion="no-preference")
    page.click("#in")
    zoomed = pixels(page)
    page.keyboard.press("End")
    page.wait_for_function("""() => {
        const box = document.querySelector(".node.current").getBoundingClientRect();
        return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)?.closest(".current");
    }""")
    assert pixels(page) == pytest.approx(zoomed)


IN_VIEW = """() => {
    const [box, all] = [current(), main].map((element) => element.getBoundingClientRect());
    return box.left >= all.left && box.right <= all.right && box.top >= all.top && box.bottom <= all.bottom;
}"""


@pytest.mark.parametrize("screen", [SLIDE, PHONE], ids=["slide", "phone"])
def test_zoom_keeps_the_box_and_the_next_step_is_readable(show, screen):
    page = show(draw(xor_loss(4)), **screen)
    for button in "in", "in", "fit", "in", "next":
        page.click(f"#{button}")
        assert page.evaluate(IN_VIEW)
    assert pixels(page) >= 11


def test_fingers_pinch_to_zoom_and_tap_for_numbers(show):
    page = show(draw(square()), **PHONE)
    page.tap("#box2")
    assert page.inner_text("#details").splitlines()[1] == "value: 10.0"
    start, touch = pixels(page), page.context.new_cdp_session(page)
    for kind, spread in ("touchStart", 40), ("touchMove", 60), ("touchMove", 80), ("touchEnd", None):
        points = [{"x": 195 + side * spread, "y": 40} for side in (-1, 1)] if spread else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"Math.abs(12 * svg.getScreenCTM().a - {2 * start}) < 0.1")
    sizes = [button.bounding_box() for button in page.locator("nav button").all()]
    assert all(size["height"] >= 44 and size["x"] >= 0 and size["x"] + size["width"] <= 390 for size in sizes)


def test_the_keyboard_alone_zooms_pans_and_reads_a_box(show):
    page = show(draw(square()))
    start, left = pixels(page), page.locator("#box0").bounding_box()["x"]
    page.keyboard.press("Shift+ArrowRight")
    assert (page.locator("#box0").bounding_box()["x"], page.inner_text("#count")) == (
        pytest.approx(left - 80),
        "0 / 2",
    )
    for key, factor in ("+", 1.25), ("+", 1.25**2), ("-", 1.25), ("0", 1):
        page.keyboard.press(key)
        assert pixels(page) == pytest.approx(start * factor)
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.is_visible("#details"):
            break
    assert page.inner_text("#details").splitlines() == ["x", "value: 3.0", "final grad: 6.0"]


def test_the_forward_pass_fills_the_values_in(show):
    page = show(draw(square()))
    values = "boxes.map((box) => box.node.querySelector('a text').textContent.trim())"
    for key, state in ("f", ["3", "", ""]), ("ArrowRight", ["3", "9", ""]), ("ArrowRight", ["3", "9", "10"]):
        page.keyboard.press(key)
        assert (page.evaluate(values), gradients(page)) == (state, ["", "", ""])
    assert page.locator("#sends td").all_text_contents()[1:] == ["=", "9 + 1", "=", "10"]


def test_a_gradient_is_tinted_by_its_sign_so_far(show):
    x = Value(1.0, label="x")
    page = show(draw(x * 2 + x * -0.03))
    tints = []
    for _ in range(3):
        page.keyboard.press("ArrowRight")
        red, _, blue = bytes.fromhex(page.get_attribute("#box0 .gradient polygon", "fill")[1:])
        tints.append((gradients(page)[0], (blue > red) - (blue < red)))
    assert tints == [("0", 0), ("-0.03", -1), ("1.97", 1)]


def test_rows_name_numbered_boxes_and_say_how_many_are_out_of_sight(show):
    page = show(draw(mean(Value(k).sigmoid() for k in range(16)), 150))
    page.keyboard.press("ArrowRight")
    names = page.locator("#sends td:first-child").all_text_contents()
    assert [f"{badge} “sigmoid”" for badge in page.locator(".receiving .badge").all_text_contents()] == names
    hidden = int(page.inner_text("#more").split()[0])
    assert 0 < hidden < len(names) == 16
    for _ in range(hidden):
        page.keyboard.press("ArrowDown")
    page.wait_for_selector("#more", state="hidden")
    rings = page.evaluate(
        "boxes.map((box) => parseFloat(getComputedStyle(box.node.querySelector('.ring')).strokeWidth))"
    )
    assert rings[-1] > 2 * max(rings[:-1])


@pytest.mark.parametrize(("scheme", "low", "high"), [("light", 220, 255), ("dark", 0, 50)])
def test_the_page_follows_the_colour_scheme(show, scheme, low, high):
    page = show(draw(square()), color_scheme=scheme)
    grey = Image.open(io.BytesIO(page.screenshot())).convert("L")
    assert low <= grey.getpixel((3, 3)) <= high
    assert low <= grey.getpixel((3, 715)) <= high


def test_a_notebook_shows_pages_inline_each_with_its_own_steps(browser):
    page = browser.new_page(offline=True)
    page.set_content(2 * draw(Value(1.0, label='"></iframe>').exp()).page()._repr_html_())
    first, second = (page.frame_locator(f"iframe >> nth={k}") for k in (0, 1))
    first.locator("#next").click()
    assert [frame.locator("#count").inner_text() for frame in (first, second)] == ["1 / 1", "0 / 1"]
    assert first.locator("#sends td").first.text_content() == '"></iframe>'
    page.close()
