"""Progress bars and console output. A fake notebook kernel records what each output displays."""

import io
import re
from types import SimpleNamespace

import pytest
from rich.table import Table

from battle_pairs_env import Rules
from battle_pairs_env._util import progress
from battle_pairs_env._util.console import PlainConsole
from battle_pairs_env.evaluation import evaluate, tournament

pytest.importorskip("IPython")

MINI = Rules.of("mini")


@pytest.fixture
def notebook(monkeypatch):
    """`outputs` has a list for each output, of the data that it has displayed."""
    shell = SimpleNamespace(kernel=None, execution_count=1, outputs=[])

    def display(content, raw, display_id):
        shell.outputs.append(history := [])

        def update(content, raw):
            history.append(content)

        update(content, raw)
        return SimpleNamespace(update=update)

    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    monkeypatch.setattr("IPython.display.display", display)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 1e-9)
    return shell


def parse_percentages(history):
    return [int(number) for data in history for number in re.findall(r"(\d+)%", data["text/plain"])]


def make_learner():
    from battle_pairs_training import Config, Learner

    return Learner(MINI, Config(steps=500, games=16))


def train_exploiters():
    from battle_pairs_training import learned_exploitability

    learned_exploitability("patient", MINI, steps=1, games=4)


CALLS = {
    "scripts": lambda: evaluate("random", "patient", MINI, games=10_000),
    "one block": lambda: evaluate(
        lambda observation: observation["action_mask"].argmax(), rules=MINI, games=40
    ),
    "tournament": lambda: tournament(["greedy", "patient"], MINI, games=4),
    "together": lambda: tournament(["greedy", "patient"], variant="mini", goal="together", games=4),
    "until_steps": lambda: [
        evaluate("random", rules=MINI, games=4) for _ in make_learner().until_steps()
    ],
    "exploiter": train_exploiters,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_long_call_shows_one_growing_bar_and_removes_it(notebook, name):
    CALLS[name]()
    (history,) = notebook.outputs
    assert parse_percentages(history) == sorted(parse_percentages(history))
    assert any(0 < number < 100 for number in parse_percentages(history))
    assert history[-1] == {"text/plain": ""}


def test_a_bar_with_a_console_appears_before_its_first_update(notebook):
    with progress.show_progress_bar("Compiling", PlainConsole()):
        assert parse_percentages(notebook.outputs[0]) == [0]


def test_a_short_call_shows_nothing(notebook, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 1000)
    CALLS["tournament"]()
    assert notebook.outputs == []


def test_a_script_shows_nothing(notebook, capsys):
    del notebook.kernel
    CALLS["tournament"]()
    assert (notebook.outputs, *capsys.readouterr()) == ([], "", "")


def test_a_bar_that_was_left_open_hides_none_in_later_cells(notebook):
    items = progress.track([1, 2], "left open")
    next(items)
    notebook.execution_count += 1
    CALLS["tournament"]()
    assert len(notebook.outputs) == 2
    items.close()


@pytest.mark.parametrize("quiet", [False, True])
def test_train_shows_a_bar_and_a_curve_unless_quiet(notebook, monkeypatch, capsys, tmp_path, quiet):
    from battle_pairs_training import train

    monkeypatch.setattr("battle_pairs_training.run.loop._GAMES_DURING", 4)
    monkeypatch.setattr("battle_pairs_training.run.loop._GAMES_AFTER", 4)
    train(tmp_path, MINI, steps=200, games=16, evaluations=1, quiet=quiet)
    if quiet:
        assert (notebook.outputs, capsys.readouterr().out) == ([], "")
    else:
        bar, curve, *_ = notebook.outputs
        assert (parse_percentages(bar)[0], parse_percentages(bar)[-1]) == (0, 100)
        assert curve[0]["image/png"] != curve[-1]["image/png"]


@pytest.mark.parametrize("text", [":smile:", "[red]x[/blue]", "a\x1b[2Jb"])
def test_a_console_prints_strings_and_table_cells_literally(text):
    table = Table(text, caption=text, min_width=40)
    table.add_row(text)
    PlainConsole(file=(output := io.StringIO())).print(text, table)
    assert output.getvalue().count(text.replace("\x1b", " ")) == 4


def test_train_prints_its_directory_literally_on_one_line(monkeypatch, capsys, tmp_path):
    from battle_pairs_training import train

    monkeypatch.setattr("battle_pairs_training.run.loop._GAMES_AFTER", 4)
    directory = tmp_path / ("long_name_" * 9) / ":smile:[red]"
    train(directory, MINI, steps=1, games=8, evaluations=0)
    output = capsys.readouterr().out
    assert str(directory) in output
    assert "100%" in output
