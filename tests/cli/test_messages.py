"""A message names the keyword in Python and the flag on the command line."""

import ast
import re
import signal
from pathlib import Path

import pytest

from battle_pairs_env.cli import main, parse_command
from battle_pairs_env.cli.messages import replace_keywords
from battle_pairs_training import train

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("argv", "message", "expected"),
    [
        ("train", "`resume=True` needs `out`", "--resume needs --out"),
        ("train", "got `policy_lag=1`, `goal='win'`", "got --policy-lag 1, --goal win"),
        ("train", "pass `lay_off_on_own=False`", "pass --lay-off-on-own False"),
        ("train", "num_players must be 2", "--players must be 2"),
        ("train", "hand_size, with 12 cards, must", "--hand-size, with 12 cards, must"),
        ("train", "cannot use a.toml: steps must be 1", "cannot use a.toml: steps must be 1"),
        ("train", "runs/kl_every=3 is not empty", "runs/kl_every=3 is not empty"),
        ("evaluate random", "pass `overwrite=True`", "pass --overwrite"),
        ("evaluate random", "`opponents` or `resume=True`", "`opponents` or `resume=True`"),
    ],
)
def test_only_the_commands_own_flags_replace_keywords(argv, message, expected):
    assert replace_keywords(message, parse_command(argv.split())) == expected


def interrupt(learner, metrics):
    signal.raise_signal(signal.SIGINT)


def test_the_advice_after_an_interrupt_fits_the_interface(tmp_path, capsys):
    with pytest.raises(KeyboardInterrupt, match=r"as `out`, with `resume=True`\.$"):
        train(tmp_path, games=8, evaluations=0, callback=interrupt)
    assert "--resume" not in capsys.readouterr().out
    assert (
        main(["train", f"--out={tmp_path}", "--resume", f"--callback={__file__}:interrupt"]) == 130
    )
    assert capsys.readouterr().err.endswith("as --out, with --resume.\n")
    with pytest.raises(ValueError, match=r"^`resume=True` needs `out`"):
        train(resume=True)
    assert main(["train", "--resume"]) == 2
    assert "--resume needs --out" in capsys.readouterr().err


def test_no_exception_outside_the_command_line_names_a_flag():
    paths = [*ROOT.glob("battle_pairs_env/**/*.py"), *ROOT.glob("training/**/*.py")]
    statements = [
        ast.unparse(node)
        for path in paths
        if path.parent.name != "cli"
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Raise)
    ]
    assert len(statements) > 100
    assert [text for text in statements if re.search(r"--[a-z{]", text)] == []
