import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

CELLS = [
    "from battle_pairs_env import *\nGame(seed=0)",
    "env = battle_pairs_v0.parallel_env()\nenv.reset(seed=0)\nenv",
    "record_game('random', seed=0, variant='mini')",
    "play_widget('patient', seed=0)",
    """
env = battle_pairs_v0.parallel_env(render_mode="human")
print("kept")
env.reset(seed=0)
env.step(dict.fromkeys(env.agents, 0));
""",
]


def test_notebook_renders_without_display(monkeypatch):
    """PettingZoo #338."""
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS])
    nbclient.NotebookClient(notebook, timeout=300).execute()
    game, env, replay, widget, human = (cell.outputs for cell in notebook.cells)
    assert game[-1].data["image/svg+xml"] == env[-1].data["image/svg+xml"]
    assert replay[-1].data["text/html"].startswith("<iframe")
    assert "application/vnd.jupyter.widget-view+json" in widget[-1].data
    assert widget[-1].data["text/html"].startswith("<img")
    stdout, picture = human  # the second picture has replaced the first
    assert stdout.text == "kept\n"
    assert ">tick 1<" in picture.data["image/svg+xml"]
