"""PettingZoo #1307: a copy taken mid-game continues identically and independently."""

import copy
import pickle

import pytest
from engine_kit import to_builtin_values

from battle_pairs_env import BatchEnv, Game, Rules, battle_pairs_v0

RULES = Rules(3, fouls=True)  # catches come from the random stream, which must be copied too
COPIERS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle 4": lambda value: pickle.loads(pickle.dumps(value, 4)),
    "pickle 5": lambda value: pickle.loads(pickle.dumps(value, 5)),
}


def get_highest_legal_actions(game):
    return [game.legal_actions(seat)[-1] for seat in range(3)]


def step_game(game):
    if game.done:
        game.reset()
    game.step(get_highest_legal_actions(game))
    return game.state()


def step_parallel(env):
    if not env.agents:
        return env.reset()
    return env.step(dict(zip(env.agents, get_highest_legal_actions(env.game), strict=True)))


def step_aec(env):
    if not env.agents:
        env.reset()
    last = env.last()
    env.step(None if last[2] else last[0]["action_mask"].nonzero()[0][-1])
    return last


def step_batch(batch):
    step = batch.step(batch.sample_actions())
    return *step[:5], step.result[step.done]


KINDS = {
    "game": (lambda: Game(RULES), step_game),
    "parallel": (lambda: battle_pairs_v0.parallel_env(rules=RULES), step_parallel),
    "aec": (lambda: battle_pairs_v0.env(rules=RULES), step_aec),
    "batch": (lambda: BatchEnv(8, rules=RULES), step_batch),
    "reused batch": (lambda: BatchEnv(8, rules=RULES, copy=False, threads=2), step_batch),
}


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_continues_identically_and_independently(kind, copier):
    make_object, step = KINDS[kind]
    original = make_object()
    original.reset(seed=0)
    for _ in range(7):  # in the AEC view, this leaves one action pending
        step(original)
    clone = COPIERS[copier](original)
    # Enough steps to reach later games, first with one and only then with the other.
    assert [to_builtin_values(step(clone)) for _ in range(150)] == [
        to_builtin_values(step(original)) for _ in range(150)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_may_be_taken_before_reset(kind):
    make_object, step = KINDS[kind]
    original = make_object()
    clone = COPIERS["pickle 4"](original)
    original.reset(seed=0), clone.reset(seed=0)
    assert to_builtin_values(step(clone)) == to_builtin_values(step(original))


def test_a_pickled_game_of_another_size_is_rejected():
    rebuild, (rules, memory, _) = Game(RULES).__reduce__()
    for other in (memory[:-8], memory * 2):
        with pytest.raises(ValueError, match="another release"):
            rebuild(rules, other)
