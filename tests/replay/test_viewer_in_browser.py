import io
from dataclasses import replace

import numpy as np
import pytest
from browser_kit import (
    FIND_UNREADABLE_TEXT_JS,
    PHONE_VIEWPORTS,
    launch_chromium,
    record_long_name_replay,
)
from PIL import Image

from battle_pairs_env import Game, Replay, record_game
from battle_pairs_env.actions import EYE
from battle_pairs_env.render.picture import Picture

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP_NAMES = ["</script><b id=x>&amp;", "\"'><svg onload=oops()>"]
VIEWPORTS = [(390, 720), (1366, 768)]
#: Steps through every tick, and returns the distinct positions of the controls and the panels.
LIST_LAYOUTS_JS = """() => {
    const layouts = new Set(), slider = document.getElementById("tick");
    for (let tick = 0; tick <= slider.max; tick++) {
        slider.value = tick;
        slider.dispatchEvent(new Event("input"));
        const nodes = [...document.querySelectorAll("nav > *, article, section")];
        const boxes = nodes.map(node => node.getBoundingClientRect());
        layouts.add(boxes.map(({ x, y }) => [Math.round(x), Math.round(y)]).join(" "));
    }
    return [...layouts];
}"""


@pytest.fixture(scope="module")
def replay():
    # Seat 0 can wait, or lay either of two pairs.
    deal = ["99KK9A", "AAAK9K"]
    return record_game(["random", "greedy"], seed=0, variant="mini", deal=deal, names=MARKUP_NAMES)


@pytest.fixture(scope="module")
def tab():
    with launch_chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def open_page(tab, tmp_path):
    """A function that opens markup as a file. Teardown asserts no errors or further requests."""
    errors, requests, path = [], [], tmp_path / "page.html"
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: requests.append(request.url))

    def open_markup(markup, width=1000, height=800):
        tab.set_viewport_size({"width": width, "height": height})
        path.write_text(markup, "utf-8")
        tab.goto(path.as_uri())
        return tab

    yield open_markup
    assert (errors, requests) == ([], [path.as_uri()])


def expect_tick(page, tick):
    expect(page.locator("#tick-label")).to_contain_text(f"tick {tick} of")
    expect(page.locator("svg > text").first).to_have_text(f"tick {tick}")


def test_keys_buttons_and_slider_change_tick(open_page, replay):
    page, last_tick = open_page(replay.viewer().to_html()), len(replay.actions)
    expect_tick(page, 0)
    for key, tick in [("ArrowLeft", 0), ("ArrowRight", 1), ("End", last_tick), ("Home", 0)]:
        page.keyboard.press(key)
        expect_tick(page, tick)
    page.click("#forward")
    expect_tick(page, 1)
    page.locator("#tick").fill(str(last_tick))
    expect_tick(page, last_tick)
    page.keyboard.press("ArrowLeft")  # the slider has the focus, and must not step as well
    expect_tick(page, last_tick - 1)
    page.keyboard.press("Space")
    expect_tick(page, last_tick)
    expect(page.locator("#play")).to_have_text("Play")


def test_view_selector_changes_table_and_probabilities(open_page, replay):
    page = open_page(replay.viewer().to_html())
    expect(page.locator("section").first.locator("p")).to_contain_text(["33%"] * 3)
    expect(page.locator("section").last.locator(".taken")).to_have_text("▸ triplet of A100%")
    page.keyboard.press("s")
    expect(page.locator("svg")).to_contain_text("seat 0's view")
    page.select_option("#view", index=2)
    expect(page.locator("svg")).to_contain_text("seat 1's view")
    expect(page.locator("section p")).to_have_text(["▸ triplet of A100%"])


def test_space_activates_focused_control(open_page, replay):
    page = open_page(replay.viewer().to_html())
    expect_tick(page, 0)
    for control in ("#forward", "#view"):
        page.locator(control).press("Space")
        assert page.inner_text("#play") == "Play"
        expect_tick(page, 1)
    page.keyboard.press("Escape")
    page.locator("#play").press("Space")
    assert page.inner_text("#play") == "Pause"


def test_no_text_is_small_or_clipped_in_phone_viewports(open_page):
    page = open_page(record_long_name_replay().viewer(2).to_html())
    expect_tick(page, 0)
    for width, height in PHONE_VIEWPORTS[:2]:
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate(FIND_UNREADABLE_TEXT_JS) == []


def test_compact_layout_shows_only_visible_cards(open_page, replay):
    page = open_page(replay.viewer(1).to_html(), *PHONE_VIEWPORTS[0])
    own_panel, opponent_panel = page.locator("article").first, page.locator("article").last
    expect(own_panel.locator("i")).to_have_text(["K", "A", "A", "A"])
    expect(opponent_panel.locator("i")).to_have_count(0)
    expect(opponent_panel).to_contain_text("4 in hand, 2 in pile")
    page.click("#forward")
    for text in ("15 points", "sets AAA", "laid A A A"):
        expect(own_panel.get_by_text(text)).to_be_visible()


@pytest.mark.parametrize("viewport", [*VIEWPORTS, (720, 390)], ids=str)
def test_stepping_moves_no_panel_and_the_result_stays_on_screen(open_page, viewport):
    page = open_page(record_long_name_replay().viewer().to_html(), *viewport)
    expect_tick(page, 0)
    assert len(page.evaluate(LIST_LAYOUTS_JS)) == 1
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    result = page.get_by_text("Won by").locator("visible=true")
    expect(result).to_be_in_viewport(ratio=1)
    controls = page.locator("nav").bounding_box()
    assert result.bounding_box()["y"] >= controls["y"] + controls["height"]


@pytest.mark.parametrize("viewport", VIEWPORTS, ids=str)
def test_playing_together_and_an_eyed_hand_are_labelled(open_page, viewport):
    game = Game(seed=0, fouls=True, catch_probability=0, goal="together")
    eyeing_replay = Replay.of(game, [[0, 0]] * 3 + [[EYE, 0]])
    page = open_page(eyeing_replay.viewer(0).to_html(), *viewport)
    label = page.get_by_text("hand eyed by seat 0").locator("visible=true")
    for key, label_count in (("Home", 0), ("End", 1)):
        expect(page.get_by_text("Playing together").locator("visible=true")).to_have_count(1)
        page.keyboard.press(key)
        expect(label).to_have_count(label_count)


@pytest.mark.parametrize("ticks", [1, None])
def test_unfinished_replay_is_labelled(open_page, replay, ticks):
    page = open_page(replace(replay, actions=replay.actions[:ticks]).viewer().to_html())
    expect_tick(page, 0)
    assert ("unfinished" in page.inner_text("#tick-label")) == (ticks is not None)
    page.keyboard.press("End")
    for selector in ("svg", "header"):
        assert ("unfinished" in page.text_content(selector)) == (ticks is not None)


def test_names_are_html_escaped(open_page, replay):
    page = open_page(replay.viewer().to_html())
    for selector in ("h2", "h3", "option", "svg > text"):
        expect(page.locator(selector)).to_contain_text(MARKUP_NAMES)
    expect(page.locator("#x, [onload]")).to_have_count(0)


def test_viewers_in_one_page_are_isolated(open_page, replay):
    page = open_page(replay._repr_html_() + replay.viewer(1)._repr_html_())
    first, second = (page.frame_locator("iframe").nth(index) for index in range(2))
    expect(first.locator("option")).to_have_count(3)
    expect(second.locator("option")).to_have_text([f"Seat 1: {MARKUP_NAMES[1]}"])
    second.locator("svg").click()
    page.keyboard.press("ArrowRight")
    expect_tick(second, 1)
    expect_tick(first, 0)


def test_browser_svg_rendering_matches_pillow_raster(open_page):
    picture = Picture(record_game("random", seed=0, num_players=4).games()[-2], 0)
    page = open_page(f'<meta charset="utf-8"><link rel="icon" href="data:,">{picture.svg()}')
    screenshot = Image.open(io.BytesIO(page.locator("svg").screenshot())).convert("RGB")
    # Downsample, because the browser's font hinting and antialiasing differ from Pillow's.
    browser, pillow = (np.asarray(image.reduce(16), int) for image in (screenshot, picture.image()))
    assert np.abs(browser - pillow).mean() < 2
