"""The stepping page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import nn
from autograd import Value, draw, mean
from autograd.engine.graph import nodes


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


@pytest.fixture
def show(browser, tmp_path):
    """Opens a drawing's page. It must raise no error and ask for no other file."""
    page, errors, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def show(drawing):
        page.goto(drawing.save(tmp_path / "graph.html").as_uri())
        return page

    yield show
    page.close()
    assert (errors, len(requests)) == ([], 1)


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
    rows = [row.split("\t")[::2] for row in page.locator("#sends tr").all_inner_texts()]
    assert rows == [["x", "2", "3", "6", "6"], ["x", "2", "3", "6", "12"]]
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
