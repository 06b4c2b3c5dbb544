"""The baseline for training on a GPU: self-play PPO on a Pgx game, as one jitted function.

It has our defaults: two layers of 64 in bfloat16, one epoch of six shuffled minibatches, and Adam.
"""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import optax
import pgx
from pgx.experimental import auto_reset

from battle_pairs_env.bench.timing import Job

_TICK_COUNT, _MINIBATCH_COUNT, _GAE_LAMBDA = 30, 6, 0.9


def _evaluate(layers: Any, observations: Any, masks: Any) -> tuple[Any, Any]:
    outputs = observations.astype(jnp.bfloat16)
    for index, layer in enumerate(jax.tree.map(lambda x: x.astype(jnp.bfloat16), layers)):
        outputs = (jax.nn.relu(outputs) if index else outputs) @ layer[0] + layer[1]
    outputs = outputs.astype(jnp.float32)
    return jax.nn.log_softmax(jnp.where(masks, outputs[:, :-1], -1e9)), outputs[:, -1]


def _compute_loss(layers: Any, batch: Any) -> Any:
    observations, masks, actions, old_log_probabilities, advantages, returns = batch
    log_probabilities, values = _evaluate(layers, observations, masks)
    ratios = jnp.exp(
        jnp.take_along_axis(log_probabilities - old_log_probabilities, actions[:, None], 1)[:, 0]
    )
    gain = jnp.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
    entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(1)
    return (0.5 * (values - returns) ** 2 - gain - 0.03 * entropy).mean()


def make_pgx_ppo_job(name: Any, games: int) -> Job:
    """One call is one iteration. A step is one player's move."""
    env, key = pgx.make(name), jax.random.key(0)
    step = jax.vmap(auto_reset(env.step, env.init))
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adam(3e-3))

    @jax.jit
    def iterate(layers: Any, adam_state: Any, state: Any, key: Any) -> Any:
        def play_tick(state: Any, key: Any) -> Any:
            inputs = (state.observation, state.legal_action_mask)
            keys = jax.random.split(key, games + 1)
            log_probabilities, values = _evaluate(layers, *inputs)
            actions = jax.random.categorical(keys[0], log_probabilities)
            after = step(state, actions, keys[1:])
            rewards = jnp.take_along_axis(after.rewards, state.current_player[:, None], 1)[:, 0]
            signs = (
                jnp.where(after.current_player == state.current_player, 1, -1) * ~after.terminated
            )
            return after, (*inputs, actions, log_probabilities, values, rewards, signs)

        def back_up(next_return: Any, tick: Any) -> Any:
            values, rewards, signs = tick
            returns = rewards + signs * next_return
            return values + _GAE_LAMBDA * (returns - values), returns

        def update(carry: Any, rows: Any) -> Any:
            gradients = jax.grad(_compute_loss)(carry[0], [field[rows] for field in fields])
            updates, adam_state = optimizer.update(gradients, carry[1])
            return (optax.apply_updates(carry[0], updates), adam_state), None

        keys = jax.random.split(key, _TICK_COUNT + 2)
        state, (*fields, values, rewards, signs) = jax.lax.scan(play_tick, state, keys[2:])
        last_values = _evaluate(layers, state.observation, state.legal_action_mask)[1]
        returns = jax.lax.scan(back_up, last_values, (values, rewards, signs), reverse=True)[1]
        fields += [(returns - values) / (returns - values).std(), returns]
        fields = [field.reshape(-1, *field.shape[2:]) for field in fields]
        order = jax.random.permutation(keys[1], _TICK_COUNT * games).reshape(_MINIBATCH_COUNT, -1)
        return *jax.lax.scan(update, (layers, adam_state), order)[0], state, keys[0]

    sizes = pairwise([*env.observation_shape, 64, 64, env.num_actions + 1])
    layers = [
        (jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1])) for shape in sizes
    ]
    carry = layers, optimizer.init(layers), jax.vmap(env.init)(jax.random.split(key, games)), key

    def call() -> None:
        nonlocal carry
        carry = jax.block_until_ready(iterate(*carry))

    return Job(call, _TICK_COUNT * games)
