"""The recipe in docs/architecture.md, followed on a copy of the package."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import battle_pairs_env


@pytest.fixture
def run_edited_package(tmp_path):
    """Run code on a copy of the package in which each (file, old text, new text) is replaced."""
    source = Path(battle_pairs_env.__file__).parent
    package = shutil.copytree(
        source, tmp_path / source.name, ignore=shutil.ignore_patterns("*.nbc")
    )

    def run(code, *edits):
        for name, old, new in edits:
            text = (package / name).read_text()
            assert old in text
            (package / name).write_text(text.replace(old, new, 1))
        command = [sys.executable, "-c", code]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.slow
def test_a_setting_and_its_rule_reach_the_engine_the_flags_and_old_files(run_edited_package):
    code = """
from battle_pairs_env import Game, Rules, load_agent
from battle_pairs_env.cli import parse_command
command = parse_command(["evaluate", "greedy", "--variant=mini", "--bonus=7"])
rules = command.rules.resolve_for_agents([])
game = Game(rules, deal=["99KKAA", "9KAA9K"])
game.step([21, 0])
print(game.view(0).seats[0].points, load_agent("champion", Rules()).rules.bonus)
"""
    declared = '    bonus: int = int_option(0, "for each lay-down", 0, 9)\n\n    def __post_init__'
    process = run_edited_package(
        code,
        ("rules.py", "\n    def __post_init__", declared),
        ("core/scoring.py", "where(size, value +", "where(size, game.rules.bonus + value +"),
    )
    assert process.stdout == "12 0\n", process.stderr


def test_a_wrong_block_size_fails_at_import_with_its_cause(run_edited_package):
    field = '    Field("stalled",'
    extra = f'    Field("jokers", 1, 1, 1, ""),\n{field}'
    process = run_edited_package(
        "from battle_pairs_env import Game", ("observations/layout.py", field, extra)
    )
    assert "the fields of OBSERVER_FIELDS have the sizes [13, 1, 1, 1, 1]" in process.stderr
