"""Helpers shared by the browser tests."""

import shutil
from contextlib import contextmanager

import pytest

from battle_pairs_env import record_game

_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
#: (width, height): portrait, landscape, the smallest and the largest.
PHONE_VIEWPORTS = [(390, 720), (720, 390), (320, 568), (932, 430)]
#: Steps through every tick, and returns each text that is under 12 pixels or clipped.
FIND_UNREADABLE_TEXT_JS = """() => {
    const failures = new Set(), slider = document.getElementById("tick");
    const main = document.querySelector("main");
    for (let tick = 0; tick <= slider.max; tick++) {
        slider.value = tick;
        slider.dispatchEvent(new Event("input"));
        const walker = document.createTreeWalker(main, NodeFilter.SHOW_TEXT);
        while (walker.nextNode()) {
            const range = new Range(), parent = walker.currentNode.parentElement;
            range.selectNode(walker.currentNode);
            const box = range.getBoundingClientRect();
            const bounds = parent.closest("span, article, section, main").getBoundingClientRect();
            const scale = parent.getCTM?.()?.a ?? 1;
            const size = scale * parseFloat(getComputedStyle(parent).fontSize);
            const isClipped = box.right > Math.min(bounds.right, innerWidth) + 1
                || box.bottom > bounds.bottom + 1;
            if (box.width && (size < 12 || isClipped)) failures.add(walker.currentNode.data);
        }
    }
    return [...failures];
}"""


def record_long_name_replay():
    """Record a game with four seats, fouls and long names."""
    names = ["patient", "训练了很久的智能体" * 4, "runs/" + "W" * 40, "careful"]
    agents = ["patient", "greedy", "random", "careful"]
    return record_game(agents, seed=0, variant="fouls", names=names)


@contextmanager
def launch_chromium():
    """Start the Chromium on the PATH, or skip the test."""
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)
        yield browser
        browser.close()
