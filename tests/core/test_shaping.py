"""The contract of the shaped reward, under any rules. The oracle's tests check its values."""

from random import Random

import numpy as np
import pytest
from engine_kit import RECORD_LAYOUTS, SEEDS, draw_rules
from hypothesis import given, settings
from hypothesis import strategies as st

from battle_pairs_env import BatchEnv

ANY_RULES = st.sampled_from(RECORD_LAYOUTS).flatmap(lambda kind: draw_rules(*kind))


def collect_rewards(rules, seed, gamma=1.0):
    """Play the same games under two reward modes, with some masked actions.

    Return the shaped and the outcome rewards, [ticks, games, seats], and the shaped batch's steps.
    """
    shaped, sparse = (
        BatchEnv(64, rules=rules, seed=seed, autoreset=False, reward=reward, shaping_gamma=gamma)
        for reward in ("shaped", "outcome")
    )
    steps, outcome_rewards, rng = [shaped.reset()], [], Random(seed)
    sparse.reset()
    while not steps[-1].done.all():
        actions = shaped.sample_actions()
        actions[rng.randrange(64)] = rng.randrange(rules.num_actions)
        steps.append(shaped.step(actions))
        outcome_rewards.append(sparse.step(actions).reward)
    return np.stack([step.reward for step in steps[1:]]), np.stack(outcome_rewards), steps


@settings(max_examples=40)
@given(ANY_RULES, SEEDS, st.sampled_from([1.0, 0.9]))
def test_shaping_leaves_the_discounted_return_unchanged(rules, seed, gamma):
    """This holds only if the potential is 0 at the end, and is taken to be 0 at the deal."""
    shaped, outcome, _ = collect_rewards(rules, seed, gamma)
    discounts = gamma ** np.arange(len(shaped))[:, None, None]
    assert (discounts * shaped).sum(0) == pytest.approx((discounts * outcome).sum(0), abs=1e-4)


@settings(max_examples=40)
@given(ANY_RULES, SEEDS)
def test_each_ticks_rewards_sum_to_zero_or_are_equal_together(rules, seed):
    rewards = collect_rewards(rules, seed)[0]
    if rules.goal == "together":
        assert (rewards == rewards[..., :1]).all()
    else:
        assert abs(rewards.sum(-1)).max() < 1e-5


@pytest.mark.parametrize(("num_players", "fouls"), RECORD_LAYOUTS)
def test_the_potential_is_zero_at_the_deal(num_players, fouls):
    """With three players one pile is longer, which must not count as a lead."""
    batch = BatchEnv(64, num_players=num_players, fouls=fouls, seed=0)
    batch.reset()
    step = batch.step(np.zeros((64, num_players), int))
    assert not step.done.all()
    assert not step.reward[~step.done].any()


@settings(max_examples=40)
@given(ANY_RULES, SEEDS)
def test_the_potential_depends_only_on_the_table_and_the_penalties(rules, seed):
    rewards, _, steps = collect_rewards(rules, seed)
    layout, potential_by_table = BatchEnv(1, rules=rules).layout, {}
    public_columns = np.r_[
        *(layout[name] for name in layout if name.endswith((".laid", ".sets", ".broken_rules")))
    ]
    for potentials, step in zip(rewards.cumsum(0), steps[1:], strict=True):
        tables = step.observation[~step.done][..., public_columns].reshape(-1, len(public_columns))
        for table, potential in zip(tables, potentials[~step.done].ravel().tolist(), strict=True):
            assert abs(potential_by_table.setdefault(table.tobytes(), potential) - potential) < 1e-4
