"""The tour, the play widget and progress, in a running JupyterLab."""

import io
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from browser_kit import launch_chromium
from jupyter_kit import TIMEOUT_MS, NotebookPage, serve_jupyterlab
from PIL import Image
from playwright.sync_api import expect

TOUR_PATH = Path(__file__).parents[2] / "notebooks/1_tour.ipynb"
WIDGET_CELL = "from battle_pairs_env import *\nwidget = play_widget({}, seed=0)\nwidget"
#: The second click waits for the new buttons, so that it hits one under any CPU load.
SLOW_DOUBLE_CLICK_JS = """async button => {
    const sleep = delayMs => new Promise(resolve => setTimeout(resolve, delayMs));
    const { x, y } = button.getBoundingClientRect();
    button.click();
    while (button.isConnected) await sleep(10);
    await sleep(200);
    document.elementFromPoint(x + 10, y + 10).click();
}"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
def server(root, tmp_path_factory):
    with serve_jupyterlab(root, tmp_path_factory.mktemp("home")) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    yield page
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    page.close()


@pytest.fixture
def open_notebook(page, server, root, request):
    """A function that opens a new notebook with the given cell sources."""

    def create_notebook(*sources):
        cells, name = [*map(nbformat.v4.new_code_cell, sources)], f"{request.node.name}.ipynb"
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), root / name)
        return NotebookPage(page, server, name)

    return create_notebook


def click_repeatedly(button, click_count, interval_ms):
    """Click the button's position `click_count` times, even if another element replaces it."""
    button.hover()
    for _ in range(click_count):
        button.page.mouse.down()
        button.page.mouse.up()
        button.page.wait_for_timeout(interval_ms)


def expect_in_viewport(element):
    element.evaluate("element => element.scrollIntoView({block: 'center'})")
    expect(element).to_be_in_viewport(ratio=0.99)


def test_double_click_plays_one_move_and_new_game_keeps_result(open_notebook):
    notebook = open_notebook(
        WIDGET_CELL.format('"champion"'),
        "print(sum(bool(action) for action, _ in widget.session.replay().actions), 'laid')",
        "print([replay.results() is not None for replay in widget.session.replays])",
    )
    output = notebook.run_cell(0)
    moves, hint = output.locator("button.mod-success"), output.get_by_role("button", name="hint")
    expect_in_viewport(output.locator(".widget-vbox"))
    output.get_by_role("button", name="pair of J").evaluate(SLOW_DOUBLE_CLICK_JS)
    expect(notebook.run_cell(1)).to_contain_text("1 laid")
    new_game = notebook.scroll_to_cell(0).get_by_role("button", name="new game")
    while hint.is_enabled():
        click_repeatedly(moves.last, 2, 150)
        expect(new_game).to_be_enabled()
    expect(output).to_contain_text("Won by")
    expect(output.locator("summary")).to_have_count(0)
    new_game.click()
    expect(output.locator("summary")).to_contain_text("Result 1: Won by")
    expect(notebook.run_cell(2)).to_contain_text("[True]")


def test_slow_move_shows_busy_status_and_ignores_queued_clicks(open_notebook):
    notebook = open_notebook(
        "import time\n" + WIDGET_CELL.format("lambda obs: time.sleep(2) or 0, fouls=True"),
        "time.sleep(2)",
        "print(widget.session.game.ticks, 'ticks')",
    )
    output = notebook.run_cell(0)
    wait = output.get_by_role("button", name="wait")
    notebook.start_cell(1)  # a busy kernel queues clicks, and cannot disable the buttons
    notebook.scroll_to_cell(0)
    click_repeatedly(wait, 3, 50)
    expect(output).to_contain_text("Working", timeout=TIMEOUT_MS)
    expect(wait).to_be_disabled()
    expect(wait).to_be_enabled(timeout=TIMEOUT_MS)
    expect(output).not_to_contain_text("Working")
    expect(notebook.run_cell(2)).to_contain_text("1 ticks")


def test_hint_is_on_screen_and_queued_clicks_deal_once(open_notebook):
    notebook = open_notebook(
        WIDGET_CELL.format('"patient"'),
        "import time\ntime.sleep(2)",
        "expected = play_widget('patient', seed=0).session\nexpected.new_game()\n"
        "print(widget.session.replay() == expected.replay(), widget.session.replays)",
    )
    output = notebook.run_cell(0)
    output.get_by_role("button", name="hint").click()
    expect(output.get_by_text("Hint from")).to_be_in_viewport(ratio=1, timeout=TIMEOUT_MS)
    expect(output.get_by_role("button", name="new game")).to_be_enabled()
    notebook.start_cell(1)  # a busy kernel queues clicks
    click_repeatedly(notebook.scroll_to_cell(0).get_by_role("button", name="new game"), 2, 50)
    expect(notebook.run_cell(2)).to_contain_text("True []")


def test_progress_is_readable_in_the_dark_theme(open_notebook, page):
    notebook = open_notebook("from battle_pairs_training import train\nrun = train(seconds=1)")
    change_theme_js = "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})"
    page.evaluate(change_theme_js, "JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    output = notebook.run_cell(0)
    for element in (output.get_by_text("100%"), output.get_by_text("opponent")):
        grey_levels = np.array(Image.open(io.BytesIO(element.screenshot())).convert("L"))
        assert np.median(grey_levels) < 40
        assert grey_levels.max() > 200
    page.evaluate(change_theme_js, "JupyterLab Light")


def test_tour_outputs_fit_viewport_before_and_after_execution(page, server, root):
    shutil.copy(TOUR_PATH, root)
    notebook, cells = NotebookPage(page, server, TOUR_PATH.name), nbformat.read(TOUR_PATH, 4).cells
    code_cells = [index for index, cell in enumerate(cells) if cell.cell_type == "code"]
    picture_cells = [
        index
        for index in code_cells
        if any("text/html" in output.get("data", {}) for output in cells[index].outputs)
    ]
    assert len(picture_cells) == 6
    for index in picture_cells:
        expect_in_viewport(notebook.scroll_to_cell(index).get_by_alt_text("A Battle Pairs table"))
    for index in code_cells:
        output = notebook.run_cell(index)
        if index in picture_cells:
            expect_in_viewport(output.locator("img:visible, iframe"))  # fails if there are two
        if cells[index].source == "replay":
            for selector in ("nav", "svg", ".taken >> nth=-1"):
                expect(output.frame_locator("iframe").locator(selector)).to_be_in_viewport(
                    ratio=0.99
                )
    expect(output.frame_locator("iframe").locator("nav")).to_be_visible()


def test_train_and_evaluate_show_live_progress(open_notebook):
    notebook = open_notebook(
        "from battle_pairs_training import train\nrun = train(seconds=5)",
        "import time\nfrom battle_pairs_env.evaluation import evaluate\n"
        "agent = lambda obs: time.sleep(0.01) or obs['action_mask'].argmax()\n"
        "result = evaluate(agent, games=10)",
    )
    output = notebook.start_cell(0)
    first_src = output.locator("img").get_attribute("src", timeout=TIMEOUT_MS)
    expect(output.locator("img")).not_to_have_attribute("src", first_src, timeout=TIMEOUT_MS)
    assert " steps: " in output.inner_text()
    assert "100%" not in output.inner_text()
    notebook.wait_for_cell()
    expect(output).to_contain_text("100%")
    output = notebook.start_cell(1)
    expect(output).to_contain_text("Evaluating", timeout=TIMEOUT_MS)
    notebook.wait_for_cell()
    expect(output).not_to_contain_text("Evaluating")
