"""The manual as a website, opened from its files."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from browser_kit import launch_chromium

pytest.importorskip("myst_nb", reason="needs the [docs] extra")
pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
IGNORED_NAMES = ".*", "__pycache__", "build", "runs"
BROKEN_LINKS = {
    "README.md": ["docs/no_page.md", "docs/rules.md#no-anchor", "no_directory"],
    "docs/rules.md": ["no_sibling.md", "#no-heading", "../training/no_file.py"],
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Build a copy that has broken links. Return the process and the site's directory."""
    root = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*IGNORED_NAMES))
    for page, links in BROKEN_LINKS.items():
        with (root / page).open("a", encoding="utf-8") as file:
            file.writelines(f"\n[broken]({link})\n" for link in links)
    command = [sys.executable, "-m", "sphinx", "-qW", "-c", "docs", ".", "build/site"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True), root / "build/site"


def test_the_build_fails_on_each_broken_link_and_anchor(build):
    process, _ = build
    names = [Path(link.split("#")[-1]).stem for links in BROKEN_LINKS.values() for link in links]
    assert process.returncode
    assert process.stderr.count("WARNING") == len(names), process.stderr
    assert all(name in process.stderr for name in names), process.stderr


def test_search_ranks_the_expected_entry_among_the_first_three(build):
    expected_titles = {
        "BatchEnv": "battle_pairs_env.BatchEnv",
        "BatchEnv.step": "battle_pairs_env.BatchEnv.step",
        "installation": "Battle Pairs > Installation",
    }
    with launch_chromium() as browser:
        page = browser.new_page()
        for query, expected in expected_titles.items():
            page.goto(f"{(build[1] / 'search.html').as_uri()}?q={query}")
            page.get_by_text("Search finished").wait_for()
            assert expected in page.locator("ul.search li > a").all_inner_texts()[:3]


@pytest.mark.parametrize("width", [390, 1366])
def test_the_baselines_tables_fit_the_window(build, width):
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.goto((build[1] / "docs/baselines.html").as_uri())
        right_edges = page.locator("#scores table").evaluate_all(
            "tables => tables.map(table => table.getBoundingClientRect().right)"
        )
    assert right_edges
    assert max(right_edges) <= width
