"""The sampling of seats and opponents that all single-seat environments share."""

import numpy as np
import pytest

from battle_pairs_env import Rules
from battle_pairs_env.envs.opponents import LEARNER, OpponentPool

RULES = Rules(num_players=3)


def make_pool(opponents, game_count=6000, seed=0):
    pool = OpponentPool(opponents, RULES, game_count)
    pool.seed(seed)
    pool.sample_seating()
    return pool


def get_seat_names(pool):
    return np.array([agent.name for agent in pool.agents] + ["learner"])[pool.seating]


def test_seats_are_uniform_and_opponents_follow_their_weights():
    pool = make_pool({"careful": 0, "random": 1, "patient": 3, "greedy": 0})
    assert ((pool.seating == LEARNER) == np.eye(3)[pool.seats]).all()
    assert np.bincount(pool.seats) / 6000 == pytest.approx([1 / 3] * 3, abs=0.03)
    opponent_indices = pool.seating[pool.seating != LEARNER].reshape(-1, 2)
    assert set(opponent_indices.flat) == {1, 2}
    assert (opponent_indices == 2).mean() == pytest.approx(0.75, abs=0.02)
    assert (opponent_indices == 2).all(1).mean() == pytest.approx(
        0.75**2, abs=0.03
    )  # drawn seat by seat


def test_a_list_gives_equal_weights():
    assert make_pool(["random", "patient"]).weights == [1, 1]


def test_evicted_opponent_finishes_its_current_games():
    pool = make_pool("random", game_count=50)
    pool.add("greedy", keep=1)
    pool.sample_seating()
    before = get_seat_names(pool)
    assert "greedy" in before
    pool.add("careful", keep=1)
    assert (get_seat_names(pool) == before).all()
    pool.sample_seating()
    before = get_seat_names(pool)
    assert set(before.flat) == {"random", "careful", "learner"}
    pool.add("patient", keep=2)
    assert [agent.name for agent in pool.agents] == ["random", "careful", "patient"]
    assert (get_seat_names(pool) == before).all()


def test_adding_an_opponent_does_not_change_learner_seats():
    baseline, extended = make_pool("random"), make_pool("random")
    extended.add("patient")
    baseline.sample_seating()
    extended.sample_seating()
    assert (baseline.seats == extended.seats).all()


@pytest.mark.parametrize(
    ("opponents", "expected_message"),
    [
        ([], "at least one"),
        ({"random": 0}, "at least one"),
        ({"random": -1}, "weight"),
        ({"random": float("nan")}, "weight"),
        ({"random": "2"}, "weight"),
        ("pateint", "pateint"),
        (None, "an agent is"),
    ],
)
def test_invalid_opponents_are_rejected(opponents, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        make_pool(opponents)


@pytest.mark.parametrize("args", [("nobody", 1, 1), ("greedy", -1, 1), ("greedy", 1, 0)])
def test_rejected_add_leaves_the_pool_unchanged(args):
    pool = make_pool("random")
    pool.add("patient")
    with pytest.raises(ValueError, match=r"nobody|weight|keep"):
        pool.add(*args)
    assert pool.weights == [1, 1]
    assert len(pool.agents) == 2
