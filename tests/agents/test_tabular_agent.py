"""A table of observations as an agent, and as a weights file."""

import subprocess
import sys
import zlib

import numpy as np
import pytest

from battle_pairs_env import BatchEnv, Rules, load_agent
from battle_pairs_env.agents import loading
from battle_pairs_env.agents.weights import TabularWeights
from battle_pairs_env.policies import weights as weights_module
from battle_pairs_env.policies.tensor_files import read_tensors, write_tensors

RULES = Rules.of("mini_house")


@pytest.fixture(scope="module")
def rows():
    """Distinct observations in random order, their masks, and a random policy over them."""
    batch, rng, samples = BatchEnv(256, rules=RULES, seed=0), np.random.default_rng(0), {}
    step = batch.reset()
    for _ in range(12):
        pairs = zip(step.observation[:, 0], step.action_mask[:, 0], strict=True)
        samples |= {observation.tobytes(): (observation, mask) for observation, mask in pairs}
        step = batch.step(batch.sample_actions())
    observations, masks = map(np.array, zip(*samples.values(), strict=True))
    probabilities = masks * rng.random(masks.shape)
    return observations, masks, probabilities / probabilities.sum(1, keepdims=True)


def test_rows_in_the_table_are_played_and_other_rows_are_uniform(rows):
    observations, masks, probabilities = rows
    agent = load_agent(TabularWeights(RULES, observations[::2], probabilities[::2]), RULES)
    actual = agent.probabilities(observations, masks)
    np.testing.assert_allclose(actual[::2], probabilities[::2], atol=1e-7)
    np.testing.assert_allclose(actual[1::2], (masks / masks.sum(1, keepdims=True))[1::2])


def test_a_masked_action_is_never_played(rows):
    observations, masks, _ = rows
    always_waits = np.eye(40)[np.zeros(len(masks), int)]
    agent = load_agent(TabularWeights(RULES, observations, always_waits), RULES)
    expected = np.where(masks[:, :1], always_waits, masks / masks.sum(1, keepdims=True))
    assert not masks[:, 0].all()
    np.testing.assert_allclose(agent.probabilities(observations, masks), expected)


def test_a_saved_table_plays_identically_and_loads_without_torch(rows, tmp_path):
    observations, masks, probabilities = rows
    weights, path = TabularWeights(RULES, observations, probabilities), tmp_path / "t.safetensors"
    weights.save(path)
    assert path.stat().st_size < 25 * len(masks)
    np.testing.assert_array_equal(
        load_agent(path, RULES).probabilities(observations, masks),
        load_agent(weights, RULES).probabilities(observations, masks),
    )
    code = (
        "import sys; from battle_pairs_env import Rules, load_agent; "
        "load_agent(sys.argv[1], Rules.of('mini_house')); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_the_equilibrium_is_found_by_its_rules(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "CHAMPIONS_DIRECTORY", tmp_path)
    TabularWeights(RULES, rows[0], rows[2]).save(tmp_path / "mini_house_2.equilibrium.safetensors")
    assert load_agent(" Equilibrium ", RULES).name == "equilibrium"
    assert loading.find_shipped_file(RULES) is None
    with pytest.raises(ValueError, match=r"no equilibrium .*mini_house with 2 players.*solve"):
        load_agent("equilibrium", Rules.of("small_house"))


def test_invalid_tables_are_refused(rows):
    observations, _, probabilities = rows
    for arguments, expected_message in [
        ((observations[:-1], probabilities), "must have shape"),
        ((observations[:0], probabilities[:0]), "rows > 0"),
        ((observations[[0, 1, 0]], probabilities[:3]), "must not repeat"),
        ((observations, probabilities * 2), "sum to 1"),
        ((observations, probabilities * np.nan), "sum to 1"),
        ((observations, 2 * probabilities - 1 / 40), "at least 0"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            TabularWeights(RULES, *arguments)


@pytest.mark.parametrize(
    "content", [b"", b"not zlib", zlib.compress(bytes(7)), zlib.compress(bytes(1 << 21))], ids=len
)
def test_a_damaged_or_oversized_table_is_refused(content, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(weights_module, "MAX_BYTES", 1 << 20)
    TabularWeights(RULES, rows[0], rows[2]).save(path := tmp_path / "t.safetensors")
    tensors = read_tensors(path, "weights", 3)[1] | {"probabilities": np.frombuffer(content, "u1")}
    write_tensors(path, "weights", 3, RULES, tensors, network="table")
    with pytest.raises(ValueError, match="is damaged"):
        load_agent(path, RULES)
