"""Run by test_jax_env.py with two CPU devices: each way to shard gives one device's results."""

from functools import partial

import jax
import numpy as np

from battle_pairs_env.envs.jax import jax_env
from battle_pairs_env.runtime.cpu import CPU

env, keys = jax_env(), jax.random.split(jax.random.key(0), 8)
policy, games = env.make_policy("patient"), jax.P("games")


def play_game(scale, key):
    def play_tick(state, key):
        logits = scale * state.observation[:, :40]
        state = env.step(state, env.sample_actions(state, key, logits))
        state = env.step(env.resample(state, 0, key), env.sample_actions(state, key) - 1)
        return env.step(state, policy(state.observation, state.action_mask, key)), None

    state = jax.lax.scan(play_tick, env.init(key), jax.random.split(key, 2))[0]
    return (scale * env.get_global_state(state)).sum() + env.get_result(state).ticks, state


def compute_loss(scale, keys, reduce=lambda loss: loss):
    losses, states = jax.vmap(partial(play_game, scale))(keys)
    return reduce(losses.mean()), states


def assert_equals_expected(actual):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-6), jax.device_get(actual), expected)


def run_and_record(row_function, row_count, *arguments, run=CPU.run):
    if row_function.__name__ == "step_row":
        row_counts.add(row_count)
    run(row_function, row_count, *arguments)


compute_gradient = jax.grad(compute_loss, has_aux=True)
expected = jax.device_get(jax.jit(compute_gradient)(1.0, keys))
CPU.run, row_counts = run_and_record, set()

mesh = jax.make_mesh((2,), ("games",), (jax.sharding.AxisType.Explicit,))
sharded_keys = jax.device_put(keys, jax.NamedSharding(mesh, games))
with jax.set_mesh(mesh):
    compute_shard = partial(compute_gradient, reduce=partial(jax.lax.pmean, axis_name="games"))
    mapped = jax.shard_map(compute_shard, in_specs=(jax.P(), games), out_specs=(jax.P(), games))
    assert_equals_expected(jax.jit(mapped)(1.0, sharded_keys))
    assert_equals_expected(jax.jit(compute_gradient)(1.0, sharded_keys))
states = jax.vmap(env.init)(sharded_keys)  # with no mesh set
assert jax.vmap(env.step, (0, None))(states, [0, 0]).done.sharding.spec == games
assert row_counts == {4}, "each device must step only its own games"

auto_sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "games"), games)
assert_equals_expected(jax.jit(compute_gradient)(1.0, jax.device_put(keys, auto_sharding)))
states = jax.pmap(lambda key: env.step(env.init(key), [-1, 40]))(keys[:2])
assert (states.reward == 0).all()
