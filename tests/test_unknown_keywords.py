"""An unknown keyword is a TypeError with Python's own wording, and a suggestion."""

from functools import partial

import gymnasium
import pytest

from battle_pairs_env import BatchEnv, Game, Rules, battle_pairs_v0, gym_env, record_game
from battle_pairs_env._util.checks import validate_keys
from battle_pairs_env.evaluation import evaluate, tournament
from battle_pairs_env.play import Session

CALLS = {
    "parallel_env": battle_pairs_v0.parallel_env,
    "env": battle_pairs_v0.env,
    "gym_env": gym_env,
    "make": partial(gymnasium.make, "BattlePairs-v0"),
    "make_vec": partial(gymnasium.make_vec, "BattlePairs-v0"),
    "BatchEnv": partial(BatchEnv, 1),
    "Game": Game,
    "Game with rules": partial(Game, Rules()),
    "Rules.of": Rules.of,
    "Rules.changed": Rules().changed,
    "Session": Session,
    "evaluate": partial(evaluate, "random", "random"),
    "tournament": partial(tournament, ["random", "patient"]),
    "record_game": partial(record_game, ["random", "random"]),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_unknown_keyword_is_a_type_error(name):
    with pytest.raises(TypeError, match="unexpected keyword argument 'hand_sise'") as caught:
        CALLS[name](hand_sise=3)
    assert not isinstance(caught.value, ValueError)
    assert "unknown setting 'hand_sise'; did you mean hand_size?" in str(caught.value)


def test_a_key_of_a_file_is_not_called_a_keyword():
    with pytest.raises(ValueError, match=r"^unknown option 'widht'; did you mean width\?$"):
        validate_keys(["widht"], ["width"], "option", keywords=False)
