import pickle

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test
from pettingzoo.utils import BaseParallelWrapper

from battle_pairs_env import (
    BatchEnv,
    Game,
    RecordBatch,
    RecordReplays,
    Replay,
    battle_pairs_v0,
    record_game,
)

SETTINGS = [{}, {"num_players": 3}, {"fouls": True}]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_recorded_games_replay_to_identical_states(settings, tmp_path):
    env, rng = RecordReplays(battle_pairs_v0.parallel_env(**settings)), np.random.default_rng(0)
    for game_index in range(3):
        observations, _ = env.reset(seed=None if game_index else 0)
        states = [env.state()]
        while env.agents:
            # Give masked actions a small probability, since they must replay too.
            weights = {agent: observations[agent]["action_mask"] + 0.003 for agent in observations}
            actions = {a: rng.choice(len(w), p=w / w.sum()) for a, w in weights.items()}
            observations = env.step(actions)[0]
            states.append(env.state())
        replay = Replay.load(env.replays[game_index].save(tmp_path / f"{game_index}.json"))
        assert np.array_equal([game.state() for game in replay.games()], states)
        assert replay.results() == env.game.results()
    assert any(replay.catches for replay in env.replays) == env.rules.fouls


def test_record_replays_passes_parallel_api_test():
    parallel_api_test(RecordReplays(battle_pairs_v0.parallel_env()), 200)


def test_truncated_game_is_recorded_without_rejected_step():
    env = RecordReplays(battle_pairs_v0.parallel_env(max_cycles=2, fouls=True))
    env.reset(seed=0)
    with pytest.raises(ValueError, match="player_1"):
        env.step({"player_0": 0})
    for _ in range(2):
        env.step(dict.fromkeys(env.agents, 0))
    env.step({})
    [replay] = env.replays
    assert (replay.actions, replay.results()) == (((0, 0), (0, 0)), None)


def test_recorders_reject_invalid_arguments_and_missing_reset():
    for env in (battle_pairs_v0.env(), BaseParallelWrapper(battle_pairs_v0.parallel_env())):
        with pytest.raises(ValueError, match="parallel_env"):
            RecordReplays(env)
    env = battle_pairs_v0.parallel_env()
    env.reset(seed=0)
    with pytest.raises(RuntimeError, match="reset"):
        RecordReplays(env).step(dict.fromkeys(env.agents, 0))
    env.step(dict.fromkeys(env.agents, 0))
    with pytest.raises(ValueError, match="must be a Game at tick 0"):
        Replay.of(env.game, [])
    with pytest.raises(ValueError, match="index"):
        RecordBatch(BatchEnv(4), [4])


@pytest.mark.parametrize("autoreset", [True, False])
@pytest.mark.parametrize("fouls", [False, True])
def test_record_batch_records_games_and_matches_unwrapped_batch(fouls, autoreset):
    settings = {"seed": 0, "fouls": fouls, "autoreset": autoreset, "copy": False}
    unwrapped, batch = BatchEnv(5, **settings), RecordBatch(BatchEnv(5, **settings), [3, 1])
    unwrapped.reset(), batch.reset()
    expected, was_done = [], np.zeros(5, bool)
    for _ in range(230):
        actions = batch.sample_actions()
        step = batch.step(actions)
        assert np.array_equal(step.observation, unwrapped.step(actions).observation)
        for index in (1, 3):
            if step.done[index] and not was_done[index]:
                expected.append(
                    (batch.features(step.final_observation)[index], step.result[index].infos(fouls))
                )
        was_done = step.done & (not autoreset)
    assert len(expected) >= 4 if autoreset else len(expected) == 2
    for replay, (observations, results) in zip(batch.replays, expected, strict=True):
        assert np.array_equal(replay.games()[-1].observations()[0], observations)
        assert replay.results() == results
    assert pickle.loads(pickle.dumps(batch)).replays == batch.replays


def test_record_game_is_deterministic_for_a_seed():
    first, repeated, other_seed = (
        record_game(["random", "greedy", "random"], seed=seed) for seed in (1, 1, 2)
    )
    assert first == repeated != other_seed
    assert first.names == ("random", "greedy", "random")
    assert list(first.deal) == Game(seed=1, num_players=3).holdings


def test_recorded_probabilities_match_sampling_policy():
    rng = np.random.default_rng(0)

    def sample_legal_action(observation):
        return rng.choice(np.flatnonzero(observation["action_mask"]))

    replay = record_game([sample_legal_action, "random"], seed=0)
    for game, actions, probabilities in zip(replay.games(), replay.actions, replay.probabilities):  # noqa: B905
        assert probabilities[0, actions[0]] == 1
        assert probabilities[1, actions[1]] == pytest.approx(1 / len(game.legal_actions(1)))


def test_agent_count_must_equal_num_players():
    with pytest.raises(ValueError, match="got 2 agents, but a game of 3 players"):
        record_game(["random", "random"], num_players=3)
