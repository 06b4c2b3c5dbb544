"""What holds of every game, and of deals in bulk."""

from collections import Counter
from fractions import Fraction
from itertools import product
from math import comb, prod
from random import Random

import numpy as np
import pytest
from engine_kit import (
    RECORD_LAYOUTS,
    SEEDS,
    draw_rules,
    make_random_deal,
    sample_legal_actions,
    to_builtin_values,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from battle_pairs_env import BatchEnv, Rules, battle_pairs_v0

ANY_RULES = st.sampled_from(RECORD_LAYOUTS).flatmap(lambda kind: draw_rules(*kind))
NUM_GAMES = 256

# Each picks actions from a batch and its masks.
POLICIES = {
    "always wait": lambda batch, masks: np.zeros(masks.shape[:2], int),
    "lowest legal": lambda batch, masks: masks.argmax(-1),
    "highest legal": lambda batch, masks: masks.shape[-1] - 1 - masks[..., ::-1].argmax(-1),
    "always masked": lambda batch, masks: masks.argmin(-1),
    "random": lambda batch, masks: batch.sample_actions(),
}


def get_seat_field(batch, state, name, prefix="player"):
    """One field of every seat, as [games, seats, size]."""
    names = (f"{prefix}_{seat}.{name}" for seat in range(batch.rules.num_players))
    return np.stack([state[:, batch.state_layout[name]] for name in names], 1).astype(int)


@settings(max_examples=25)
@given(ANY_RULES, SEEDS)
def test_each_seat_keeps_the_cards_it_was_dealt(rules, seed):
    batch = BatchEnv(32, rules=rules, seed=seed, autoreset=False)
    step, dealt = batch.reset(), None
    while not step.done.all():
        step = batch.step(batch.sample_actions())
        state = batch.state()
        hand, pile = get_seat_field(batch, state, "hand"), get_seat_field(batch, state, "pile")
        cards = hand + pile + get_seat_field(batch, state, "laid", "seat")
        dealt = cards if dealt is None else dealt
        assert (cards == dealt).all()
        assert (cards.sum(1) == np.bincount(rules.deck, minlength=13)).all()
        assert (
            hand.sum(-1, keepdims=True) == get_seat_field(batch, state, "hand_count", "seat")
        ).all()
        assert (
            pile.sum(-1, keepdims=True) == get_seat_field(batch, state, "pile_count", "seat")
        ).all()
        assert rules.fouls or hand.sum(-1).max() <= rules.hand_size


@pytest.mark.parametrize("policy", POLICIES)
@settings(max_examples=15)
@given(ANY_RULES, SEEDS)
def test_every_policy_ends_inside_the_spaces_and_shaping_sums_to_the_outcome(policy, rules, seed):
    batch = BatchEnv(NUM_GAMES, rules=rules, seed=seed, autoreset=False)
    step, returns, num_players = batch.reset(), 0, rules.num_players
    for _ in range(104):
        step = batch.step(POLICIES[policy](batch, step.action_mask))
        returns += step.reward
        assert (step.observation.max((0, 1)) * batch.layout.scale <= batch.layout.high).all()
        if step.done.all():
            break
    assert step.done.all()
    if rules.goal == "together":
        assert returns == pytest.approx(2 * step.result.share - 1, abs=1e-4)
    else:
        assert returns == pytest.approx(
            (num_players * step.result.share - 1) / (num_players - 1), abs=1e-4
        )
        assert abs(returns.sum(-1)).max() < 1e-4


@settings(max_examples=40)
@given(ANY_RULES, SEEDS, st.data())
def test_swapping_seats_swaps_results(rules, seed, data):
    """Any order of seats gives the same results, and a rotation the same observations too."""
    rng, num_players = Random(seed), rules.num_players
    rules = Rules(**vars(rules) | {"catch_probability": round(rules.catch_probability)})
    rotations = [
        [(seat + shift) % num_players for seat in range(num_players)]
        for shift in range(num_players)
    ]
    order = data.draw(
        st.sampled_from(rotations) if rules.fouls else st.permutations(range(num_players))
    )
    deal = make_random_deal(rules, rng)
    env, swapped = (battle_pairs_v0.parallel_env(rules=rules) for _ in range(2))
    _, infos = env.reset(options={"deal": deal})
    swapped.reset(options={"deal": [deal[seat] for seat in order]})

    def permute_seats(by_seat):
        return {f"player_{i}": by_seat[f"player_{seat}"] for i, seat in enumerate(order)}

    while env.agents:
        actions = sample_legal_actions(infos, rng)
        observations, *rest = env.step(actions)
        swapped_observations, *swapped_rest = swapped.step(permute_seats(actions))
        assert to_builtin_values(swapped_rest) == [
            to_builtin_values(permute_seats(part)) for part in rest
        ]
        assert order not in rotations or to_builtin_values(
            swapped_observations
        ) == to_builtin_values(permute_seats(observations))
        infos = rest[-1]


def compute_dead_rank_probability():
    """Inclusion and exclusion: k given ranks are dead if each seat's 13 cards hold one of each."""

    def compute_joint_probability(k):
        return prod(Fraction((13 - i) ** 4, comb(52 - 4 * i, 4)) for i in range(k))

    return float(
        sum((-1) ** (k + 1) * comb(13, k) * compute_joint_probability(k) for k in range(1, 14))
    )


def test_76_percent_of_four_player_deals_hold_a_dead_rank():
    assert compute_dead_rank_probability() == pytest.approx(0.7629, abs=5e-5)
    batch = BatchEnv(100_000, num_players=4, seed=0, autoreset=False, copy=False)
    step = batch.reset()
    while not step.done.all():
        step = batch.step(batch.sample_actions())
    dead = step.result.dead_ranks != 0
    assert dead.mean() == pytest.approx(0.7629, abs=0.0055)  # four standard errors
    assert (step.result.ending[dead] == 3).all()


def test_every_order_of_a_small_deck_is_equally_likely():
    batch = BatchEnv(70_000, ranks="9A", hand_size=1, seed=0)
    step = batch.reset()
    for _ in range(2):  # the first deal, and the one that autoreset shuffles from it
        state = batch.state()
        first_cards = get_seat_field(batch, state, "hand")[..., -1]
        piles = get_seat_field(batch, state, "pile_order")[..., :3].reshape(-1, 6) == 13
        orders = Counter((np.hstack([first_cards, piles]) @ 2 ** np.arange(8)).tolist())
        assert len(orders) == comb(8, 4)
        assert chisquare(list(orders.values())).pvalue > 1e-4
        step = batch.step(np.zeros((70_000, 2), int))
        assert step.done.all()


def test_every_rank_is_equally_likely_in_every_position():
    batch = BatchEnv(40_000, hand_size=1, seed=0)
    batch.reset()
    state = batch.state()
    piles = get_seat_field(batch, state, "pile_order").reshape(-1, 50) - 1
    positions = np.hstack([get_seat_field(batch, state, "hand").argmax(-1), piles]).T
    assert chisquare([np.bincount(position) for position in positions], axis=1).pvalue.min() > 1e-5


@pytest.mark.parametrize("deck", [{}, {"ranks": "9A", "hand_size": 2}])
def test_the_longer_piles_go_to_random_seats(deck):
    batch = BatchEnv(30_000, num_players=3, fouls=True, seed=0, **deck)
    batch.reset()
    piles = get_seat_field(batch, batch.state(), "pile_count", "seat")[..., 0]
    arrangements = Counter(map(tuple, piles.tolist()))
    assert len(arrangements) == 3
    assert chisquare(list(arrangements.values())).pvalue > 1e-4


def test_sampled_actions_are_uniform_and_independent_between_seats():
    batch = BatchEnv(40_000, num_players=3, fouls=True, hand_size=16, seed=0)
    batch.reset(repeats=40_000)
    for _ in range(3):
        step = batch.step(np.zeros((40_000, 3), int))
    legal = [np.flatnonzero(mask).tolist() for mask in step.action_mask[0]]
    actions = batch.sample_actions()
    for first, second in ((0, 1), (1, 2)):
        counts = Counter(map(tuple, actions[:, [first, second]].tolist()))
        assert counts.keys() == set(product(legal[first], legal[second]))
        assert chisquare(list(counts.values())).pvalue > 1e-4
