"""Fair search with Mctx: seat 0 searches determinizations, and never the true hidden cards.

Run `python examples/jax_search.py`.
"""

import jax
import jax.numpy as jnp
import mctx

from battle_pairs_env.envs.jax import jax_env

NUM_DETERMINIZATIONS, NUM_SIMULATIONS = 8, 32
env = jax_env(variant="mini_house", reward="outcome", autoreset=False)
opponent = env.make_policy("greedy")


def step_against_opponent(state, action, key):
    opponent_action = opponent(state.observation[1], state.action_mask[1], key)
    return env.step(state, jnp.stack([action, opponent_action]))


def predict(states):
    """Return seat 0's prior logits and values. A trained network would replace these zeros."""
    logits = jnp.where(states.action_mask[:, 0], 0.0, -1e9)
    return {"prior_logits": logits, "value": jnp.zeros(len(logits))}


def expand_nodes(params, key, actions, states):
    states = jax.vmap(step_against_opponent)(states, actions, jax.random.split(key, len(actions)))
    rewards, discounts = states.reward[:, 0], jnp.where(states.done, 0.0, 1.0)
    return mctx.RecurrentFnOutput(reward=rewards, discount=discounts, **predict(states)), states


def search(state, key):
    """Return seat 0's action with the most weight over one tree for each determinization."""
    keys = jax.random.split(key, 1 + NUM_DETERMINIZATIONS)
    roots = jax.vmap(env.resample, (None, None, 0))(state, 0, keys[1:])
    root, is_masked = mctx.RootFnOutput(embedding=roots, **predict(roots)), ~roots.action_mask[:, 0]
    output = mctx.gumbel_muzero_policy(
        None, keys[0], root, expand_nodes, NUM_SIMULATIONS, is_masked
    )
    return output.action_weights.sum(0).argmax()


def play_game(key):
    """Return seat 0's share of the win."""

    def play_tick(carry):
        state, key = carry
        key, search_key, opponent_key = jax.random.split(key, 3)
        return step_against_opponent(state, search(state, search_key), opponent_key), key

    deal_key, key = jax.random.split(key)
    state, _ = jax.lax.while_loop(
        lambda carry: ~carry[0].done, play_tick, (env.init(deal_key), key)
    )
    return env.get_result(state).share[0]


if __name__ == "__main__":
    shares = jax.jit(jax.vmap(play_game))(jax.random.split(jax.random.key(0), 100))
    print(f"Win rate against greedy: {shares.mean():.1%}")
