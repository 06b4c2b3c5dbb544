from pathlib import Path

import pytest

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_no_link_leaves_the_directory(path):
    """Jupyter serves nothing above the directory in which it was started."""
    assert "](../" not in path.read_text("utf-8")
