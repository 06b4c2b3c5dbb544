"""The compiled layers against NumPy in float64."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from evaluation_kit import make_random_network
from hypothesis import given, settings
from hypothesis import strategies as st

from battle_pairs_env import BatchEnv, Rules, load_agent
from battle_pairs_env.policies import mlp

WIDTHS = st.sampled_from([1, 46, 63, 64, 65, 130])


@settings(max_examples=40)
@given(
    st.integers(64, 140),
    st.lists(WIDTHS, min_size=1, max_size=3),
    st.integers(0, 40),
    st.sampled_from([0, 0.3, 1]),
)
def test_outputs_equal_float64_matrix_products(input_size, widths, row_count, density):
    rng, sizes = np.random.default_rng(0), [input_size, *widths]

    def draw_normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    layers = [(draw_normal(n, m) / m**0.5, draw_normal(n)) for m, n in pairwise(sizes)]
    features = draw_normal(row_count, input_size) * (rng.random((row_count, input_size)) < density)
    outputs, expected = mlp.Mlp(layers).forward(features), features.astype(np.float64)
    for index, (weight, bias) in enumerate(layers):
        expected = (expected.clip(min=0) if index else expected) @ weight.T + bias
    np.testing.assert_allclose(outputs[:, : widths[-1]], expected, atol=1e-4)
    assert not outputs[:, widths[-1] :].any()


def test_a_rows_probabilities_do_not_depend_on_its_batch():
    agent, step = load_agent("champion", Rules()), BatchEnv(700, seed=0).reset()
    alone = agent.probabilities(step.observation[699, 1], step.action_mask[699, 1])
    assert np.array_equal(agent.probabilities(step)[699, 1], alone)


def test_an_agents_weights_cannot_be_changed_to_no_effect():
    agent = make_random_network(Rules())
    for candidate in (agent, pickle.loads(pickle.dumps(agent))):
        with pytest.raises(ValueError, match="read-only"):
            candidate.weights.layers[0][0][0, 0] = 1
        with pytest.raises(AttributeError):
            candidate.weights = agent.weights
