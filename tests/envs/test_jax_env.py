"""The JAX environment, under jit, vmap and scan."""

import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

jax = pytest.importorskip("jax", reason="needs the [jax] extra")

from battle_pairs_env import BatchEnv, Rules, load_agent  # noqa: E402
from battle_pairs_env._util.seeding import KeySource  # noqa: E402
from battle_pairs_env.agents import RecurrentAgent  # noqa: E402
from battle_pairs_env.envs.jax import jax_env  # noqa: E402
from battle_pairs_env.evaluation import evaluate  # noqa: E402
from battle_pairs_env.evaluation.suite import load_population  # noqa: E402
from battle_pairs_env.runtime.results import Result  # noqa: E402

jnp, KEY = jax.numpy, jax.random.key(0)
EXAMPLES = Path(__file__).parents[2] / "examples"
FOULS = Rules.of("fouls", num_players=3, goal="together")


def get_row(tree, index):
    return jax.tree.map(lambda array: array[index], tree)


def assert_trees_equal(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def play_randomly(env, tick_count, game_count=8):
    state = jax.vmap(env.init)(jax.random.split(KEY, game_count))
    for key in jax.random.split(KEY, tick_count):
        state = jax.vmap(env.step)(state, env.sample_actions(state, key))
    return state


@pytest.mark.parametrize(("rules", "autoreset"), [(Rules(), True), (Rules(), False), (FOULS, True)])
def test_trajectory_equals_batch_env(rules, autoreset, monkeypatch):
    env = jax_env(rules=rules, autoreset=autoreset)
    batch = BatchEnv(1, rules=rules, seed=7, autoreset=autoreset)
    key = np.array([KeySource(7).next_signed_key()]).view(np.uint32)
    monkeypatch.setattr(jax.random, "bits", lambda *_: jax.numpy.asarray(key))
    state, steps, actions = env.init(None), [batch.reset()], []
    assert env.game(state).holdings == batch.game(0).holdings
    for tick in range(150):
        actions.append(batch.sample_actions()[0] if tick % 9 else np.full(rules.num_players, 39))
        steps.append(batch.step(actions[-1][None]))

    def scan_step(state, actions):
        return (env.step(state, actions),) * 2

    states = jax.jit(lambda state: jax.lax.scan(scan_step, state, np.stack(actions))[1])(state)
    assert states.done.sum() > 1
    for field in ("observation", "action_mask", "reward", "done", "cost"):
        expected = np.concatenate([getattr(step, field) for step in steps[1:]])
        expected = batch.features(expected) if field == "observation" else expected
        np.testing.assert_array_equal(getattr(states, field), expected, field)
    result = jax.jit(env.get_result)(states)
    expected = Result(np.concatenate([step.result.table for step in steps[1:]]))
    for name, member in vars(Result).items():
        if isinstance(member, property):
            np.testing.assert_allclose(getattr(result, name), getattr(expected, name), 1e-6)
    global_state = env.get_global_state(get_row(states, -1))
    np.testing.assert_array_equal(global_state, batch.features(batch.state())[0])


def test_autoreset_deals_a_game_that_finished_without_it():
    finished = play_randomly(jax_env(variant="mini", autoreset=False), 25)
    state = jax.vmap(jax_env(variant="mini").step)(finished, np.zeros((8, 2), int))
    assert finished.done.all()
    assert not state.done.any()
    assert jax_env(variant="mini").game(get_row(state, 0)).ticks == 0


def test_nested_vmap_equals_unbatched_call():
    env, keys = pickle.loads(pickle.dumps(jax_env())), jax.random.split(jax.random.key(0), (2, 3))

    def play_tick(key):
        state = env.init(key)
        return env.step(state, 39 - state.action_mask[:, ::-1].argmax(-1))

    nested, unbatched = jax.jit(jax.vmap(jax.vmap(play_tick)))(keys), play_tick(keys[1, 2])
    assert all((a[1, 2] == b).all() for a, b in zip(nested[1:], unbatched[1:], strict=True))
    assert (
        len(
            {np.asarray(observation).tobytes() for observation in nested.observation.reshape(6, -1)}
        )
        == 6
    )
    branches = jax.vmap(env.step, (None, 0))(unbatched, np.array([[0, 0], [39, 0], [0, 0]]))
    assert (branches.observation[0] == branches.observation[2]).all()
    assert (branches.observation[0] != branches.observation[1]).any()


def test_step_is_pure_and_equal_under_pure_callback(monkeypatch):
    env = jax_env(rules=FOULS)
    state = jax.vmap(env.init)(jax.random.split(jax.random.key(0), 5))
    old_record, actions = np.array(state.record), env.sample_actions(state, jax.random.key(1))
    in_place = jax.vmap(env.step)(state, actions)
    assert np.array_equal(state.record, old_record)
    jax.clear_caches()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *a, cpu, default: default(*a))
    assert all(map(np.array_equal, jax.vmap(env.step)(state, actions), in_place, strict=True))
    jax.clear_caches()


def test_sampled_actions_are_legal_and_uniform():
    env, masks = jax_env(), np.zeros((3, 6000, 40), bool)
    masks[0, :, [0, 17, 39]], masks[1, :, 39], masks[2] = True, True, True
    state = env.init(jax.random.key(0))._replace(action_mask=masks)
    for mask, actions in zip(
        masks[:, 0], env.sample_actions(state, jax.random.key(0)), strict=True
    ):
        frequencies = np.bincount(actions, minlength=40) / len(actions)
        assert np.array_equal(frequencies > 0, mask)
        np.testing.assert_allclose(frequencies[mask], 1 / mask.sum(), atol=0.02)


def test_actions_from_logits_follow_the_masked_softmax():
    env, masks = jax_env(), np.zeros((8000, 2, 40), bool)
    masks[..., [0, 7, 8, 39]] = True
    logits, expected = np.full(masks.shape, 2000.0), np.zeros(40)
    logits[..., [0, 7, 8, 39]] = 1000 + np.array([0, np.log(3), -np.inf, np.log(6)])
    expected[[0, 7, 39]] = 0.1, 0.3, 0.6
    actions = env.sample_actions(env.init(KEY)._replace(action_mask=masks), KEY, logits)
    frequencies = np.bincount(actions.ravel(), minlength=40) / actions.size
    assert np.array_equal(frequencies > 0, expected > 0)
    np.testing.assert_allclose(frequencies, expected, atol=0.015)
    assert abs(np.corrcoef(actions.T)[0, 1]) < 0.05


def test_gradient_passes_a_step_with_sampled_actions():
    env = jax_env()

    def compute_loss(scale):
        def play_tick(state, key):
            logits = scale * state.observation[:, :40]
            actions = env.sample_actions(state, key, logits)
            return env.step(state, actions), logits.sum()

        return jax.lax.scan(play_tick, env.init(KEY), jax.random.split(KEY, 3))[1].sum()

    loss, gradient = jax.jit(jax.value_and_grad(compute_loss))(1.0)
    assert gradient == pytest.approx(loss)


def test_malformed_arguments_raise_descriptive_errors():
    env = jax_env()
    state = env.init(KEY)
    for actions in ([0], [0.5, 0]):
        with pytest.raises(ValueError, match=r"actions must be integer values with shape \(2,\)"):
            env.step(state, actions)
    for other_state in (get_row(state, None), jax_env(rules=FOULS).init(KEY)):
        with pytest.raises(ValueError, match=r"under these rules.*jax\.vmap"):
            env.step(other_state, [0, 0])
    with pytest.raises(ValueError, match=r"logits .* \(2, 40\)"):
        env.sample_actions(state, KEY, np.zeros(40))
    with pytest.raises(ValueError, match="seat must be"):
        env.resample(state, 2, KEY)
    with pytest.raises(ValueError, match="autoreset must be"):
        jax_env(autoreset="no")


@pytest.mark.parametrize("rules", [Rules(), FOULS])
def test_action_out_of_range_counts_as_masked(rules):
    env = jax_env(rules=rules)
    state, step = play_randomly(env, 9), jax.vmap(env.step)
    masked_actions = state.action_mask.argmin(-1)
    expected = step(state, masked_actions)
    for action in (np.int8(-1), rules.num_actions, 256, 2**31 - 1, np.uint32(2**32 - 1)):
        assert_trees_equal(step(state, np.full(masked_actions.shape, action)), expected)


@pytest.mark.parametrize(
    ("action", "message"), [(40, "seat 1 .* not .*40"), (1, "forbids action 1")]
)
def test_illegal_action_raises_on_request(action, message):
    env = jax_env(illegal_action="raise")
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        jax.block_until_ready(env.step(env.init(KEY), [0, action]))


def test_invalid_state_gives_nan_in_its_row_only():
    env, actions = jax_env(variant="house"), np.zeros((8, 2), int)
    valid = play_randomly(env, 2)
    records = np.array(valid.record)
    records[0], records[1], records[2] = 0, 255, jax_env().init(KEY).record
    records[3, 64:80] = 255  # the indices of the piles
    state = valid._replace(record=records)
    stepped = jax.vmap(env.step)(state, actions)
    assert_trees_equal(
        *(get_row(jax.vmap(env.step)(s, actions), np.s_[4:]) for s in (state, valid))
    )
    resampled = jax.vmap(env.resample, (0, None, None))(state, 0, KEY)
    for output in (stepped, resampled, jax.vmap(env.step)(stepped, actions)):
        assert np.isnan(output.observation[:4]).all()
        assert np.isnan(output.reward[:4]).all()
        assert output.done[:4].all()
    is_nan = np.isnan(jax.vmap(env.get_global_state)(state))
    assert is_nan[:4].all()
    assert not is_nan[4:].any()
    for index in range(4):
        with pytest.raises(ValueError, match="not from an environment with these rules"):
            env.game(get_row(state, index))


def test_resample_depends_only_on_the_view_and_the_key():
    env = jax_env(rules=FOULS)
    state, keys = play_randomly(env, 6), jax.random.split(KEY, (2, 8))
    resample = jax.jit(jax.vmap(env.resample, (0, None, 0)))
    first, second = resample(state, 1, keys[0]), resample(state, 1, keys[1])
    assert_trees_equal(resample(first, 1, keys[1]), second)
    for field in ("observation", "action_mask", "reward", "cost"):
        np.testing.assert_array_equal(getattr(first, field)[:, 1], getattr(state, field)[:, 1])
    assert (first.observation != second.observation).any((1, 2)).all()
    assert 0 < first.cost.sum() < state.cost.sum()  # uncaught fouls are hidden
    assert np.isfinite(jax.vmap(env.step)(first, env.sample_actions(first, KEY)).reward).all()
    assert np.isnan(resample(state, 3, keys[0]).observation).all()


def test_resample_leaves_a_finished_game_unchanged():
    env = jax_env(variant="mini", autoreset=False)
    state = get_row(play_randomly(env, 25), 0)
    assert_trees_equal(env.resample(state, 0, KEY), state)


@pytest.mark.parametrize("name", ["patient", "random", "champion", "hesitant"])
def test_policy_samples_the_agents_probabilities(name):
    env = jax_env()
    agent = load_agent(load_population(env.rules).get(name, name), env.rules)
    state, keys = play_randomly(env, 4), jax.random.split(KEY, 1500)
    policy, inputs = env.make_policy(agent), (state.observation, state.action_mask)
    actions = jax.jit(jax.vmap(policy, (None, None, 0)))(*inputs, keys)
    np.testing.assert_allclose(np.eye(40)[actions].mean(0), agent.probabilities(state), atol=0.05)
    np.testing.assert_array_equal(policy(*inputs, keys[5]), actions[5])


def test_policy_returns_minus_one_for_invalid_inputs():
    env = jax_env()
    state, policy = play_randomly(env, 1), env.make_policy("champion")
    observations, masks = np.array(state.observation[:, 0]), np.array(state.action_mask[:, 0])
    observations[0], observations[1, 0], observations[2, 0], masks[3] = np.nan, 0.3, 100, False
    assert (policy(observations, masks, KEY) == -1).tolist() == 4 * [True] + 4 * [False]
    with pytest.raises(ValueError, match=r"action_mask .* \(8, 40\)"):
        policy(observations, masks[0], KEY)


def test_recurrent_agent_is_refused():
    class Recurrent(RecurrentAgent):
        initial_state = policy = None

    with pytest.raises(ValueError, match="Recurrent is recurrent"):
        jax_env().make_policy(Recurrent)


@pytest.mark.parametrize("x64", [False, True])
def test_every_function_traces_under_strict_promotion(x64):
    env = jax_env()
    policy = env.make_policy("patient")

    def call_every_function(key):
        state = env.resample(env.init(key), 1, key)
        state = env.step(state, env.sample_actions(state, key))
        state = env.step(state, env.sample_actions(state, key, jnp.zeros((2, 40), jnp.bfloat16)))
        state = env.step(state, policy(state.observation, state.action_mask, key))
        return state.observation, env.get_global_state(state), env.get_result(state).share

    with (
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.enable_x64(x64),
    ):
        outputs = jax.eval_shape(jax.vmap(call_every_function), jax.random.split(KEY, 3))
    assert [output.dtype for output in outputs] == 3 * [np.float32]


def test_sharded_rollouts_equal_those_on_one_device():
    """In a subprocess, because JAX fixes the number of devices when it starts."""
    command = [sys.executable, str(Path(__file__).with_name("check_jax_sharding.py"))]
    variables = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    process = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_self_play_example_saves_weights_that_beat_random(tmp_path):
    pytest.importorskip("optax", reason="needs the [dev] extra")
    runpy.run_path(str(EXAMPLES / "jax_selfplay.py"))["train"](60).save(tmp_path)
    assert evaluate(tmp_path, "random", games=2000).share.low > 0.7


@pytest.mark.slow
def test_search_example_is_independent_of_the_hidden_cards():
    pytest.importorskip("mctx", reason="needs the [dev] extra")
    example = runpy.run_path(str(EXAMPLES / "jax_search.py"))
    env, search = example["env"], jax.jit(jax.vmap(example["search"]))
    state, keys = play_randomly(env, 2), jax.random.split(KEY, 8)
    actions = search(state, keys)
    assert len(set(actions.tolist())) > 1
    assert state.action_mask[np.arange(8), 0, actions].all()
    resampled = jax.vmap(env.resample, (0, None, None))(state, 0, KEY)
    np.testing.assert_array_equal(search(resampled, keys), actions)
