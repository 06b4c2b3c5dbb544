"""Weights files of earlier releases load, and give the probabilities that they gave then."""

import json
from pathlib import Path

import pytest

from battle_pairs_env import Game, Player, load_agent

RELEASE_2 = Path(__file__).parents[1] / "fixtures" / "release_2"
PROBABILITIES = json.loads((RELEASE_2 / "probabilities.json").read_text())
DEAL = ["2233445566778899TTJJQQKKAA"] * 2


@pytest.mark.parametrize("run_name", PROBABILITIES)
def test_release_2_weights_give_the_recorded_probabilities(run_name):
    game = Game(variant="house", deal=DEAL)
    network = f"{RELEASE_2}/user_network.py:Net" if run_name == "user_network" else None
    player = Player(load_agent(RELEASE_2 / run_name, game.rules, network=network))
    for expected in PROBABILITIES[run_name]:
        assert player.decide(game.observation(0))[1] == pytest.approx(expected, abs=1e-5)
        game.step([14, 15])
