"""Environments inside `jit(scan(vmap(step)))`, each with its own sampler of legal actions."""

from collections.abc import Callable
from typing import Any

from battle_pairs_env.bench.timing import Job

_TICKS = 32


def _make_scan_job(games: int, init: Any, advance: Callable[[Any, Any], Any]) -> Job:
    """It runs on JAX's default device."""
    import jax

    @jax.jit
    def play(state: Any, key: Any) -> tuple[Any, Any]:
        keys = jax.random.split(key, 1 + _TICKS)
        return jax.lax.scan(lambda *inputs: (advance(*inputs), None), state, keys[1:])[0], keys[0]

    key = jax.random.PRNGKey(0)
    carry = jax.jit(jax.vmap(init))(jax.random.split(key, games)), key

    def call() -> None:
        nonlocal carry
        carry = jax.block_until_ready(play(*carry))

    return Job(call, games * _TICKS)


def make_battle_pairs_job(games: int) -> Job:
    import jax

    from battle_pairs_env.envs.jax import jax_env

    step = jax.vmap((env := jax_env()).step)
    return _make_scan_job(
        games, env.init, lambda state, key: step(state, env.sample_actions(state, key))
    )


def make_pgx_job(name: str, games: int) -> Job:
    import jax
    from pgx import make
    from pgx.experimental import act_randomly, auto_reset

    env = make(name)
    step = jax.vmap(auto_reset(env.step, env.init))

    def advance(state: Any, key: Any) -> Any:
        action_key, deal_key = jax.random.split(key)
        actions = act_randomly(action_key, state.legal_action_mask)
        return step(state, actions, jax.random.split(deal_key, games))

    return _make_scan_job(games, env.init, advance)


def make_nashbench_job(name: str, games: int) -> Job:
    import jax
    import nashbench

    game = nashbench.make(name)
    step = jax.vmap(nashbench.auto_reset(game))

    def advance(carry: Any, key: Any) -> Any:
        state, timestep = carry
        logits = jax.numpy.where(timestep.legal_action_mask, 0, -jax.numpy.inf)
        return step(state, jax.random.categorical(key, logits))

    return _make_scan_job(games, game.reset, advance)
