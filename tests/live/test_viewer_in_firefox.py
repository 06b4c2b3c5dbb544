"""The viewer in Firefox. Playwright cannot drive a stock Firefox, so this uses WebDriver BiDi."""

import json
import re
import shutil
import subprocess

import pytest
import websocket
from browser_kit import FIND_UNREADABLE_TEXT_JS, PHONE_VIEWPORTS, record_long_name_replay

FIREFOX = shutil.which("firefox")
pytestmark = pytest.mark.skipif(FIREFOX is None, reason="needs firefox on the PATH")
KEY_RIGHT, KEY_END = "\ue014", "\ue010"


class FirefoxTab:
    def __init__(self, address):
        self._socket = websocket.create_connection(f"{address}/session", 60, suppress_origin=True)
        self.send_command("session.new", capabilities={})
        self._context = self.send_command("browsingContext.create", type="tab")["context"]

    def send_command(self, method, **params):
        self._socket.send(json.dumps({"id": 0, "method": method, "params": params}))
        response = json.loads(self._socket.recv())
        assert response["type"] == "success", response
        return response["result"]

    def open_file(self, path, width, height):
        size, context = {"width": width, "height": height}, self._context
        self.send_command("browsingContext.setViewport", context=context, viewport=size)
        self.send_command(
            "browsingContext.navigate", context=context, url=path.as_uri(), wait="complete"
        )
        self.evaluate("""await (async () => {
            while (!document.querySelector("section"))
                await new Promise(resolve => setTimeout(resolve, 20));
            return true;
        })()""")

    def evaluate(self, expression):
        script = f"(async () => JSON.stringify(({expression}) ?? null))()"
        target = {"context": self._context}
        response = self.send_command(
            "script.evaluate", expression=script, target=target, awaitPromise=True
        )
        return json.loads(response["result"]["value"])

    def get_text(self, selector):
        return self.evaluate(f"document.querySelector('{selector}').textContent")

    def press_key(self, key):
        key_events = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": key_events}
        self.send_command("input.performActions", context=self._context, actions=[keyboard])


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")
    command = [FIREFOX, "--headless", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as firefox:
        try:
            addresses = (re.search(r"ws://\S+", line) for line in firefox.stderr)
            yield FirefoxTab(next(filter(None, addresses))[0])
        finally:
            firefox.terminate()


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    return record_long_name_replay().viewer().save(tmp_path_factory.mktemp("page") / "game.html")


@pytest.mark.parametrize(("width", "height"), PHONE_VIEWPORTS)
def test_no_text_is_small_or_clipped_in_phone_viewports(tab, page_path, width, height):
    tab.open_file(page_path, width, height)
    assert tab.evaluate(f"({FIND_UNREADABLE_TEXT_JS})()") == []


def test_picture_and_controls_fit_laptop_viewport(tab, page_path):
    tab.open_file(page_path, 1366, 650)
    for selector in ("svg", "nav"):
        box = tab.evaluate(f"document.querySelector('{selector}').getBoundingClientRect()")
        assert 0 <= box["top"] < box["bottom"] <= 650


def test_keyboard_shortcuts_work_with_any_focused_control(tab, page_path):
    tab.open_file(page_path, 1000, 800)
    tab.evaluate("document.getElementById('forward').focus()")
    tab.press_key(" ")
    assert (tab.get_text("svg > text"), tab.get_text("#play")) == ("tick 1", "Play")
    tab.evaluate("document.getElementById('view').focus()")
    tab.press_key(KEY_RIGHT)
    assert tab.get_text("svg > text") == "tick 2"
    assert "every hand" in tab.get_text("svg")
    tab.press_key("s")
    assert "seat 0's view" in tab.get_text("svg")
    tab.press_key(KEY_END)
    assert "Won by" in tab.get_text("svg")
