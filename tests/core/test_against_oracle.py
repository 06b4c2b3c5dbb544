"""The compiled engine and the naive oracle play the same games, and must agree on everything."""

from collections import Counter
from itertools import product
from random import Random

import numpy as np
import pytest
from engine_kit import SEEDS, draw_rules, make_random_deal
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import FOULS, Oracle

from battle_pairs_env import Game, battle_pairs_v0
from battle_pairs_env.observations.layout import get_state_layout

REWARDS = st.fixed_dictionaries(
    {
        "reward": st.sampled_from(["shaped", "shaped", "outcome", "points"]),
        "shaping_weight": st.sampled_from([0.01, 0, 2.5]),
        "shaping_gamma": st.sampled_from([1, 0.9]),
    }
)
MASKED_RATES = st.sampled_from([0, 0.2])


def make_oracle(rules, deal):
    return Oracle(
        deal, rules.hand_size, rules.lay_off_on_own, rules.scoring, rules.fouls, rules.goal
    )


def split_fields(features, layout):
    numbers = (features / layout.scale).tolist()
    return {name: numbers[layout[name]] for name in layout}


def sample_actions(oracle, rules, masked_rate, rng):
    return [
        rng.randrange(rules.num_actions)
        if rng.random() < masked_rate
        else rng.choice(oracle.list_legal_actions(seat))
        for seat in oracle.seats
    ]


def get_final_info(oracle, seat):
    info = {
        "score": oracle.get_points(seat),
        "won": oracle.has_won(seat),
        "ending": oracle.ending,
        "broken_rules": seat.broken_rules,
        "blitz": seat.blitz,
        "dead_ranks": oracle.find_dead_ranks(),
    }
    if oracle.fouls:
        info["fouls_committed"] = {foul: seat.committed[foul] for foul in FOULS}
        info["fouls_caught"] = {foul: seat.caught[foul] for foul in FOULS}
    return info


def assert_same_view(env, observations, infos, oracle):
    for i, (agent, seat) in enumerate(zip(env.possible_agents, oracle.seats, strict=True)):
        features, mask = observations[agent]["observation"], observations[agent]["action_mask"]
        assert split_fields(features, env.layout) == oracle.get_observation(i)
        assert (features <= env.layout.high).all()
        legal = oracle.list_legal_actions(seat)
        assert mask.tolist() == [action in legal for action in range(env.rules.num_actions)]
        info = dict(infos[agent])
        assert np.array_equal(info.pop("action_mask"), mask)
        assert info == (get_final_info(oracle, seat) if oracle.ending else {})
    state = env.state()
    assert (
        split_fields(state, get_state_layout(len(oracle.seats), oracle.fouls)) == oracle.get_state()
    )
    assert (state <= env.state_space.high).all()


def compute_expected_reward(oracle, seat, points, potential, reward, shaping_weight, shaping_gamma):
    if reward == "points":
        return oracle.get_rewarded_points(seat) - points
    shaping = shaping_weight * (shaping_gamma * oracle.get_potential(seat) - potential)
    return oracle.get_outcome(seat) + (shaping if reward == "shaped" else 0)


@pytest.mark.parametrize(("num_players", "fouls"), list(product([2, 3, 4], [False, True])))
def test_the_environment_agrees_with_the_oracle(num_players, fouls):
    covered = Counter()

    @settings(max_examples=120)
    @given(draw_rules(num_players, fouls), REWARDS, MASKED_RATES, SEEDS)
    def compare_game(rules, reward_settings, masked_rate, seed):
        rng = Random(seed)
        deal = make_random_deal(rules, rng)
        env, oracle = (
            battle_pairs_v0.parallel_env(rules=rules, **reward_settings),
            make_oracle(rules, deal),
        )
        assert_same_view(env, *env.reset(seed, {"deal": deal}), oracle)
        while not oracle.ending:
            actions = sample_actions(oracle, rules, masked_rate, rng)
            observations, rewards, terminations, truncations, infos = env.step(
                dict(zip(env.agents, actions, strict=True))
            )
            caught = [rules.catch_probability == 1] * num_players
            if fouls and 0 < rules.catch_probability < 1:  # the oracle draws no random numbers
                caught = split_fields(observations["player_0"]["observation"], env.layout)["caught"]
            before = [
                (seat, oracle.get_rewarded_points(seat), oracle.get_potential(seat))
                for seat in oracle.seats
            ]
            oracle.step(actions, caught[:num_players])

            assert_same_view(env, observations, infos, oracle)
            expected = [
                compute_expected_reward(oracle, *previous, **reward_settings) for previous in before
            ]
            assert list(rewards.values()) == pytest.approx(expected, rel=1e-5, abs=1e-5)
            assert list(terminations.values()) == [bool(oracle.ending)] * num_players
            assert not any(truncations.values())
        assert env.agents == []
        covered[oracle.ending] += 1
        for seat in oracle.seats:
            covered.update(seat.committed - seat.caught)

    compare_game()
    assert covered.keys() >= {"out", "dead_heat", "blocked", *(FOULS if fouls else ())}


@settings(max_examples=60)
@given(draw_rules(3, True), MASKED_RATES, SEEDS)
def test_a_game_with_chosen_catches_agrees_with_the_oracle(rules, masked_rate, seed):
    rng = Random(seed)
    game = Game(rules, seed=seed)
    oracle = make_oracle(rules, game.holdings)
    while not oracle.ending:
        assert not game.done
        assert [game.legal_actions(i) for i in range(3)] == [
            oracle.list_legal_actions(s) for s in oracle.seats
        ]
        actions = sample_actions(oracle, rules, masked_rate, rng)
        caught = [rng.random() < 0.5 for _ in actions]
        game.step(actions, caught)
        oracle.step(actions, caught)
        assert split_fields(game.state(), get_state_layout(3, True)) == oracle.get_state()
    assert game.ticks == oracle.ticks
    assert game.results() == [get_final_info(oracle, seat) for seat in oracle.seats]
