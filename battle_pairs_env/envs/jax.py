"""JAX: pure functions of one game, for `jit`, `vmap`, `scan` and `shard_map`.

They call the compiled engine on the host, once for a whole `vmap`, and duplicate no game rule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from battle_pairs_env._util.checks import check_bool, check_int
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.loading import AgentLike, load_agent
from battle_pairs_env.envs import jax_kernels
from battle_pairs_env.envs.jax_callbacks import call_on_host
from battle_pairs_env.game import Game
from battle_pairs_env.observations.layout import Layout, get_observation_layout, get_state_layout
from battle_pairs_env.rules import Rules, Settings
from battle_pairs_env.runtime.action_checks import ActionChecker
from battle_pairs_env.runtime.cpu import CPU
from battle_pairs_env.runtime.device import RowFunction
from battle_pairs_env.runtime.results import Result
from battle_pairs_env.runtime.step_buffers import Field, get_step_fields

jax.tree_util.register_dataclass(Result, ["table"], [])


class State(NamedTuple):
    """One game. Under `vmap`, every field gains a leading axis.

    Attributes:
        record: the engine's bytes, which hold the hidden cards. A policy must not read it.
        observation: [seats, features], float32.
        action_mask: [seats, actions], bool.
        reward: [seats], for the last tick.
        done: whether the game ended. With autoreset, the observation shows the next deal.
        cost: [seats], 1 where the seat committed a foul on the last tick.
    """

    record: jax.Array
    observation: jax.Array
    action_mask: jax.Array
    reward: jax.Array
    done: jax.Array
    cost: jax.Array


@dataclass(frozen=True)
class JaxEnv:
    """The result of `jax_env`. It is hashable, so it may be a static argument of `jit`."""

    settings: Settings
    autoreset: bool = True

    @property
    def rules(self) -> Rules:
        """The rules of its games."""
        return self.settings.rules

    def init(self, key: jax.Array) -> State:
        """Deal a game. The key also fixes the later deals, and which fouls are caught."""
        record = np.zeros(jax_kernels.get_record_dtype(self.rules).itemsize, np.uint8)
        return self._update(jax_kernels.deal_row, record, jax.random.bits(key, (2,), jnp.uint32))

    def step(self, state: State, actions: Any) -> State:
        """Play one action for each seat. One that is out of range counts as a masked action."""
        record = self._get_record(state)
        actions = _check_array("actions", actions, jnp.integer, (self.rules.num_players,))
        actions = jnp.int32(actions.astype(int).clip(-1, 255))
        return self._update(jax_kernels.step_row, record, actions)

    def resample(self, state: State, seat: Any, key: jax.Array) -> State:
        """Resample all that `seat` cannot see, as `Game.resample` does, unless the game is over."""
        if not isinstance(seat, jax.Array):
            check_int("seat", seat, 0, self.rules.num_players - 1)
        seat = jnp.uint32(_check_array("seat", seat, jnp.integer, ()))
        inputs = jax.random.bits(key, (4,), jnp.uint32).at[2].set(seat).at[3].set(0)
        new = self._update(jax_kernels.resample_row, self._get_record(state), inputs)
        return new._replace(reward=state.reward + new.reward, done=state.done | new.done)

    def sample_actions(self, state: State, key: jax.Array, logits: Any = None) -> jax.Array:
        """Return a legal action for each seat. It takes a batch too, with one key.

        The choice is uniform, or from the softmax of `logits`, which is shaped like the mask.
        """
        if logits is None:
            return _sample_legal_actions(state.action_mask, key)
        logits = _check_array("logits", logits, jnp.floating, state.action_mask.shape)
        return _sample_from_logits(logits, state.action_mask, key)

    def make_policy(self, agent: AgentLike) -> Callable[[Any, Any, jax.Array], jax.Array]:
        """Return `policy(observation, action_mask, key)`, the action of a stateless agent.

        `agent` is as for `load_agent`. The arrays are one seat's, with any leading axes.
        """
        if isinstance(loaded := load_agent(agent, self.rules, 0), RecurrentAgent):
            raise ValueError(f"make_policy needs a stateless agent, but {loaded.name} is recurrent")
        return jax.jit(partial(_run_agent, loaded))

    def get_result(self, state: State) -> Result:
        """Return a batch's `Result` for one game or many. It is all zeros where not `done`."""
        fields: Any = jax_kernels.get_record_dtype(self.rules).fields
        dtype, offset = fields["results"]
        memory = self._get_record(state, state.done.shape)[..., offset : offset + dtype.itemsize]
        table = memory.view(dtype.base).reshape(state.done.shape + dtype.shape)
        return Result(table * jnp.int16(state.done[..., None, None]))  # type: ignore[arg-type]

    @partial(jax.jit, static_argnums=0)
    def get_global_state(self, state: State) -> jax.Array:
        """Return the float32 features of `Game.state`, hidden cards included, for a critic."""
        layout = get_state_layout(self.rules.num_players, self.rules.fouls)
        scratch = get_step_fields(self.rules)[0]
        fields = scratch, Field((layout.size,), np.uint8), Field((), np.bool_)
        function = self._bind_kernel(jax_kernels.write_state_row)
        _, compact, is_valid = call_on_host(function, fields, self._get_record(state))
        return _scale_features(compact, layout, is_valid)

    def game(self, state: State) -> Game:
        """Return a copy of one game, to show or to search. Call this outside `jit`."""
        memory = np.array(self._get_record(state))
        record = memory.view(jax_kernels.get_record_dtype(self.rules))[0]
        config = jax_kernels.make_config(self.settings, self.autoreset)
        if record["checksum"] != jax_kernels.compute_checksum(config, record):
            raise ValueError(f"state is not from an environment with these rules: {self.rules}")
        return Game.from_record(self.rules, record["words"].tobytes())

    def _get_record(self, state: State, batch_shape: tuple[int, ...] = ()) -> jax.Array:
        shape = (*batch_shape, jax_kernels.get_record_dtype(self.rules).itemsize)
        name = "the record of one game under these rules (use jax.vmap for a batch)"
        return _check_array(name, state.record, jnp.uint8, shape)

    def _bind_kernel(self, row_function: RowFunction) -> Callable[..., None]:
        config = jax_kernels.make_config(self.settings, self.autoreset)
        dtype = jax_kernels.get_record_dtype(self.rules)

        def run_kernel(memory: Any, inputs: Any, *outputs: Any) -> None:
            records = np.frombuffer(memory, dtype)
            if self.settings.illegal_action == "raise" and row_function is jax_kernels.step_row:
                ActionChecker(self.settings, len(records), CPU).check(inputs, records["game"])
            inputs = inputs.view(np.int64) if inputs.dtype == np.uint32 else inputs  # keys
            CPU.run(row_function, len(records), config, records, inputs, *outputs)

        return run_kernel

    @partial(jax.jit, static_argnums=(0, 1))
    def _update(self, row_function: RowFunction, record: Any, inputs: jax.Array) -> State:
        observation, mask, reward, done, cost, *_ = get_step_fields(self.rules)
        fields = observation, mask._replace(dtype=np.bool_), reward, done, cost
        function = self._bind_kernel(row_function)
        state = State(*call_on_host(function, fields, record, inputs, in_place=True))
        # Scale to float32 on the device, so that only a quarter of the bytes leave the host.
        layout = get_observation_layout(self.rules.num_players, self.rules.fouls)
        features = _scale_features(state.observation, layout, ~jnp.isnan(state.reward[0]))
        return state._replace(observation=features)


def _check_array(name: str, values: Any, kind: Any, shape: tuple[int, ...]) -> jax.Array:
    array = jnp.asarray(values)
    if array.shape != shape or not jnp.issubdtype(array.dtype, kind):
        expected = f"{kind.__name__} values with shape {shape}"
        raise ValueError(f"{name} must be {expected}, not {array.dtype} {array.shape}")
    return array


def _scale_features(compact: jax.Array, layout: Layout, is_valid: jax.Array) -> jax.Array:
    features = jnp.float32(compact) * jnp.broadcast_to(layout.scale, compact.shape)
    return jnp.where(is_valid, features, jnp.nan)


def _run_agent(agent: Agent, observation: Any, action_mask: Any, key: jax.Array) -> jax.Array:
    """Sample the agent's action, or return -1 for an observation or a mask that no game gives."""
    layout, batch_shape = agent.layout, jnp.shape(observation)[:-1]
    features = _check_array("observation", observation, jnp.floating, (*batch_shape, layout.size))
    mask = jnp.asarray(action_mask, bool)
    _check_array("action_mask", mask, jnp.bool_, (*batch_shape, agent.rules.num_actions))
    with jax.numpy_rank_promotion("allow"):
        values = jnp.float32(features) * layout.unit
        is_valid = (values == values.round().clip(0, layout.max_values)).all(-1, keepdims=True)

    def choose_actions(observations: Any, masks: Any, uniforms: Any, actions: Any) -> None:
        legal_counts = np.bitwise_count(masks.view(np.uint64)).sum(-1)
        actions[:] = np.where(legal_counts, masks.argmax(-1), -1)
        if len(rows := np.flatnonzero(legal_counts > 1)):
            clone = agent.seeded(int(uniforms.view(np.uint32).sum()))  # `search` has its own draws
            weights = clone.checked_policy(observations[rows], masks[rows]).cumsum(-1)
            actions[rows] = (weights > uniforms[rows] * weights[:, -1:]).argmax(-1)

    uniforms = jax.random.uniform(key, (*batch_shape, 1), jnp.float32)
    inputs = jnp.uint8(values), jnp.int8(mask & is_valid), uniforms
    return call_on_host(choose_actions, [Field((), np.int32)], *inputs)[0].astype(int)


@jax.jit
def _sample_from_logits(logits: jax.Array, masks: jax.Array, key: jax.Array) -> jax.Array:
    """Invert the cumulative distribution, which needs one random number for each seat."""
    probabilities = jax.nn.softmax(jnp.where(masks, jnp.float32(logits), -jnp.inf))
    is_earlier = 1 - np.tri(masks.shape[-1], dtype=np.float32)
    starts = jnp.dot(probabilities, is_earlier, precision="highest")  # faster than `cumsum`
    is_reached = starts <= jax.random.uniform(key, (*masks.shape[:-1], 1), jnp.float32)
    actions = jnp.indices(masks.shape, int)[-1]
    return jnp.where(is_reached & (probabilities > 0), actions, -1).max(-1)


@jax.jit
def _sample_legal_actions(masks: jax.Array, key: jax.Array) -> jax.Array:
    """Find the word of four mask bytes that contains the sampled action, and then the byte."""
    # XLA would otherwise repeat each stage inside the next, which takes twice as long.
    barrier = jax.lax.optimization_barrier
    words = barrier(masks.reshape(-1, masks.shape[-1]).astype(jnp.uint8).view(jnp.uint32)).T
    # After this multiplication, each byte counts the legal actions up to it in its word.
    counts = words * 0x01010101
    *starts, total = accumulate(counts >> 24, initial=0)
    uniform = jax.random.uniform(key, words.shape[1:], jnp.float32)
    choice = barrier((uniform * jnp.float32(total)).astype(jnp.uint32))
    first_action, word_counts, offset = jnp.zeros_like(choice), counts[0], choice
    for index, start in enumerate(starts[1:], 1):
        is_reached = start <= choice
        first_action = jnp.where(is_reached, 4 * index, first_action)
        word_counts = jnp.where(is_reached, counts[index], word_counts)
        offset = jnp.where(is_reached, choice - start, offset)
    is_passed = ((word_counts >> shift) & 0xFF <= offset for shift in (0, 8, 16))
    actions = first_action + sum(map(jnp.uint32, is_passed))
    return barrier(actions).astype(int).reshape(masks.shape[:-1])


def jax_env(*, autoreset: bool = True, **settings: Any) -> JaxEnv:
    """Return the environment. `autoreset`, the rules and the rewards are as for `BatchEnv`."""
    return JaxEnv(Settings.of(**settings), check_bool("autoreset", autoreset))
