import runpy
from pathlib import Path

import pytest

from battle_pairs_env import Rules
from battle_pairs_env.evaluation import exact_exploitability


def test_cfr_policy_has_the_value_of_openspiel_best_response():
    pyspiel = pytest.importorskip("pyspiel")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/openspiel_cfr.py"))
    rules = Rules(ranks="9A", hand_size=3)
    game, policy = example["train_cfr"](rules, 2)
    expected = pyspiel.TabularBestResponse(game, 1, policy).value_from_state(
        game.new_initial_state()
    )
    agent = example["InformationStateAgent"](rules, policy.policy_table())
    assert 0.01 < expected < exact_exploitability("random", rules) - 0.01
    assert exact_exploitability(agent, rules) == pytest.approx(expected, abs=1e-9)
