"""Recurrent agents, in every interface that takes an agent."""

import pickle

import gymnasium
import numpy as np
import pytest
from integration_kit import sample_from_masks
from user_code import Witness

from battle_pairs_env import BatchEnv, Player, Rules, battle_pairs_v0, gym_env, load_agent
from battle_pairs_env.evaluation import evaluate, evaluate_table, exact_exploitability, tournament
from battle_pairs_env.play import Session
from battle_pairs_env.replay import record_game

RULES = Rules()


@pytest.mark.parametrize("players", [2, 3])
def test_a_match_keeps_one_state_for_each_seat_of_each_game(players):
    agent = Witness(Rules(players))
    result = evaluate(agent, agent, games=2100 * players)  # more than one block of deals
    assert agent.counts["deals"] == result.games * players
    assert agent.counts["forced"] > 0


def run_gym_env(agent):
    env, rng = gym_env(opponents=[agent, "greedy"], num_players=3), np.random.default_rng(0)
    info = env.reset(seed=0)[1]
    for tick in range(400):
        *_, done, _, info = env.step(sample_from_masks(info["action_mask"], rng))
        if done or tick == 7:
            info = env.reset()[1]


def run_vector_env(agent):
    envs = gymnasium.make_vec("BattlePairs-v0", 16, opponents=[agent, "greedy"], num_players=3)
    rng = np.random.default_rng(0)
    for seed in range(2):
        info = envs.reset(seed=seed)[1]
        for _ in range(100):
            info = envs.step(sample_from_masks(info["action_mask"], rng))[4]


def run_sb3_vec_env(agent):
    from battle_pairs_env import sb3_vec_env

    env, rng = sb3_vec_env(16, opponents="greedy", num_players=3, seed=0), np.random.default_rng(0)
    env.reset()
    for tick in range(200):
        if tick in (5, 60):
            env.env_method("add_opponent", agent, keep=1)
        env.step(sample_from_masks(env.env_method("action_masks"), rng))


def run_batch_loop(agent):
    batch, player = BatchEnv(32, rules=agent.rules, seed=0), Player(agent)
    step = batch.reset()
    for _ in range(100):
        step = batch.step(player.act(step))


def run_parallel_loop(agent):
    env = battle_pairs_v0.parallel_env(rules=agent.rules)
    for seed in range(3):
        observations, _ = env.reset(seed=seed)
        players = {seat: Player(agent) for seat in env.agents}
        while env.agents:
            observations = env.step({s: players[s].act(observations[s]) for s in env.agents})[0]


def run_play_session(agent):
    session = Session([agent, agent], rules=agent.rules, seed=0, adviser=agent)
    while not session.game.done:
        session.hint()
        session.hint()
        session.play(session.moves()[-1])


def run_exploiter(agent):
    from battle_pairs_training import learned_exploitability

    learned_exploitability(agent, agent.rules, steps=2000, games=30)


@pytest.mark.parametrize(
    "run_interface",
    [
        lambda agent: evaluate("patient", {agent: 1, "greedy": 1}, games=300),
        lambda agent: evaluate_table([agent, "patient", agent], games=300),
        lambda agent: tournament([agent, "patient"], games=300),
        lambda agent: record_game([agent, "random", agent], seed=0),
        *(
            run_gym_env,
            run_vector_env,
            run_sb3_vec_env,
            run_batch_loop,
            run_parallel_loop,
            run_play_session,
        ),
        run_exploiter,
    ],
)
def test_every_interface_advances_each_state_on_every_tick_of_its_seat(run_interface):
    run_interface(agent := Witness(Rules(num_players=3), seed=0))
    assert agent.counts["deals"] >= 2
    assert 0 < agent.counts["forced"] < agent.counts["ticks"]


def test_the_checking_agent_detects_a_missed_tick():
    batch, agent = BatchEnv(32, seed=0), Witness(RULES)
    first_step = batch.reset()
    batch.step(batch.sample_actions())
    third_step = batch.step(batch.sample_actions())
    state = agent.policy(*agent.as_rows(first_step, None)[:2], agent.initial_state(64))[1]
    with pytest.raises(AssertionError, match="missed"):
        agent.policy(*agent.as_rows(third_step, None)[:2], state)


def test_a_copy_of_an_environment_keeps_its_opponents_recurrent_state():
    env = gym_env(opponents=Witness)
    info = env.reset(seed=0)[1]
    for _ in range(4):
        info = env.step(info["action_mask"].argmax())[4]
    clone, action = pickle.loads(pickle.dumps(env)), info["action_mask"].argmax()
    assert (clone.step(action)[0] == env.step(action)[0]).all()


def test_functions_that_need_a_stateless_policy_refuse_a_recurrent_one():
    with pytest.raises(ValueError, match=r"Witness.*learned_exploitability"):
        exact_exploitability(["patient", Witness], Rules.of("small_house"))
    with pytest.raises(ValueError, match=r"Player\(agent\)"):
        load_agent(Witness, RULES).act(BatchEnv(2).reset())


@pytest.mark.parametrize(
    ("method", "replacement", "expected_message"),
    [
        ("initial_state", lambda rows: (np.zeros(rows), np.zeros(rows)), "one array"),
        ("initial_state", lambda rows: np.zeros((rows + 1, 3)), "first axis"),
        ("policy", lambda observations, masks, state: masks, r"\(probabilities, next state\)"),
        ("policy", lambda observations, masks, state: (masks * np.nan, state), "NaN"),
        (
            "policy",
            lambda observations, masks, state: (masks / masks.sum(1)[:, None], state[:1]),
            "shape",
        ),
        (
            "policy",
            lambda observations, masks, state: (masks / masks.sum(1)[:, None], state / 2),
            "float",
        ),
    ],
)
def test_an_invalid_return_value_is_refused(method, replacement, expected_message):
    setattr(agent := Witness(RULES), method, replacement)
    with pytest.raises(ValueError, match=expected_message):
        evaluate(agent, games=10)
