"""Self-play in JAX: a policy gradient with a value baseline, with each iteration under one `jit`.

Run `python examples/jax_selfplay.py`, and then `battle-pairs evaluate jax_selfplay.safetensors`.
"""

import jax
import jax.numpy as jnp
import optax

from battle_pairs_env.agents.weights import Weights
from battle_pairs_env.envs.jax import jax_env
from battle_pairs_env.evaluation import evaluate

NUM_GAMES, ROLLOUT_LENGTH, WIDTH, GAE_LAMBDA, ENTROPY = 128, 16, 64, 0.9, 0.01
env, optimizer = jax_env(), optax.adam(1e-2)


def forward(layers, observations):
    """Return the logits of the actions, and the values."""
    (w0, b0), (w1, b1) = layers
    outputs = jax.nn.relu(observations @ w0.T + b0) @ w1.T + b1
    return outputs[..., :-1], outputs[..., -1]


def compute_loss(layers, observations, masks, actions, advantages):
    logits, values = forward(layers, observations)
    log_probabilities = jax.nn.log_softmax(jnp.where(masks, logits, -1e9))
    chosen = jnp.take_along_axis(log_probabilities, actions[..., None], -1)[..., 0]
    entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(-1)
    # The gradient of `advantages * values` is that of half the squared error of the values.
    return -(advantages * (chosen + 0.25 * values) + ENTROPY * entropy).mean()


def accumulate_gae(carry, tick):
    (next_advantages, next_values), (rewards, dones, values) = carry, tick
    future = jnp.where(dones[:, None], 0, next_values + GAE_LAMBDA * next_advantages)
    advantages = rewards + future - values
    return (advantages, values), advantages


@jax.jit
def run_iteration(layers, optimizer_state, state, key):
    def play_tick(state, key):
        logits, values = forward(layers, state.observation)
        actions = env.sample_actions(state, key, logits)
        next_state = jax.vmap(env.step)(state, actions)
        inputs = state.observation, state.action_mask, actions
        return next_state, (inputs, (next_state.reward, next_state.done, values))

    state, (inputs, ticks) = jax.lax.scan(play_tick, state, jax.random.split(key, ROLLOUT_LENGTH))
    last_values = forward(layers, state.observation)[1]
    _, advantages = jax.lax.scan(
        accumulate_gae, (0 * last_values, last_values), ticks, reverse=True
    )
    gradients = jax.grad(compute_loss)(layers, *inputs, advantages)
    updates, optimizer_state = optimizer.update(gradients, optimizer_state)
    return optax.apply_updates(layers, updates), optimizer_state, state


def train(iterations=300, seed=0):
    """Return the policy as `Weights`, which every evaluation takes."""
    layer_key, deal_key, action_key = jax.random.split(jax.random.key(seed), 3)
    output_size = env.rules.num_actions + 1
    layers = [
        (0.1 * jax.random.normal(layer_key, (WIDTH, env.rules.num_features)), jnp.zeros(WIDTH)),
        (jnp.zeros((output_size, WIDTH)), jnp.zeros(output_size)),
    ]
    optimizer_state = optimizer.init(layers)
    state = jax.vmap(env.init)(jax.random.split(deal_key, NUM_GAMES))
    for key in jax.random.split(action_key, iterations):
        layers, optimizer_state, state = run_iteration(layers, optimizer_state, state, key)
    hidden, (weight, bias) = jax.device_get(layers)
    return Weights(env.rules, "mlp", [hidden, (weight[:-1], bias[:-1])])


if __name__ == "__main__":
    (weights := train()).save("jax_selfplay.safetensors")
    print(f"Win rate against random: {evaluate(weights, 'random').share:.1%}")
