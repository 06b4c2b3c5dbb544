"""Dealing and seating one iteration's games, and playing them."""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from battle_pairs_env import Agent, BatchEnv, Rules
from battle_pairs_env.agents.pool import AgentPool
from battle_pairs_env.core.state import COUNTDOWN_TICKS
from battle_pairs_env.runtime.results import Result

from ..config import Config
from ..hooks import RewardFunction
from ..model import Model
from .actor import Actor
from .cuda_graphs import GraphCache, describe_module
from .masking import has_fixed_shapes
from .opponents import DEVICE_AGENT_TYPES, DeviceOpponents, HostOpponents, Opponents, copy_to_device
from .rollout import Rollout, allocate_rollout, collect_rollout

#: About how many games one row of the batch finishes in a rollout with autoreset.
_GAMES_PER_ROLLOUT = 3


class GameStatistics(NamedTuple):
    step_count: int
    mean_length: float
    #: The learner's games against opponents, and the sum of its shares of their wins.
    pool_game_count: int
    pool_win_count: float


class Sampler:
    """A batch of games, and the buffers of its rollout. Each rollout starts from new deals."""

    def __init__(
        self, rules: Rules, config: Config, device: str, reward_function: RewardFunction | None
    ) -> None:
        # With fixed shapes a finished row costs as much as any other, so it is dealt again.
        autoreset = device != "cpu" and config.duplicate_count == 1
        self.env = env = BatchEnv(
            math.ceil(config.num_games / _GAMES_PER_ROLLOUT) if autoreset else config.num_games,
            rules=rules,
            reward=config.reward,
            copy=False,
            autoreset=autoreset,
            threads=config.threads if device == "cpu" else 1,
            device=device,
        )
        # A card is laid on at least every other tick, so every row finishes a game.
        tick_count = 2 * len(rules.deck) + COUNTDOWN_TICKS * rules.fouls
        self._buffers = allocate_rollout(env, config, tick_count)
        self._seating = torch.zeros_like(self._buffers.actions[0])
        self._generator = torch.Generator(env.device.name)
        self._graphs, self._reward_function = GraphCache(self._generator), reward_function
        self._device_policies: WeakKeyDictionary[Agent, Model | Agent] = WeakKeyDictionary()

    def play(
        self,
        model: Model,
        config: Config,
        iteration: int,
        pool: AgentPool | None,
        rng: np.random.Generator,
    ) -> Rollout:
        """Play `model` against itself and, in `config.pool_share` of the games, against `pool`."""
        env, device = self.env, self.env.device
        deal_seed, action_seed = rng.integers(2**63, size=2).tolist()
        self._generator.manual_seed(action_seed)
        step = env.reset(deal_seed, repeats=config.duplicate_count)
        seating = self._assign_seats(config, iteration, pool, rng)
        self._seating.copy_(torch.from_numpy(seating).flatten())
        torch.lt(self._seating, 0, out=self._buffers.is_learner)

        agents = tuple(pool.agents) if pool and seating.max() >= 0 else ()
        is_on_device = has_fixed_shapes(device) and all(
            type(a) in DEVICE_AGENT_TYPES for a in agents
        )
        policies = [self._get_device_policy(agent) for agent in agents if is_on_device]

        def collect() -> Rollout:
            opponents: Opponents | None = None
            if policies:
                opponents = DeviceOpponents(policies, self._seating, self._generator)
            elif agents:
                opponents = HostOpponents(agents, seating, device, env.autoreset, rng)
            is_learner = device.put(self._buffers.is_learner)
            actor = Actor(model, is_learner, self._generator, bool(config.loss_function))
            return collect_rollout(
                env, step, self._buffers, actor, opponents, self._reward_function
            )

        # A graph would freeze the Python variables that a user's function reads.
        can_capture = is_on_device and not self._reward_function
        rollout = self._graphs.run(
            collect, (describe_module(model), agents) if can_capture else None
        )
        return rollout._replace(result=Result(device.concatenate([step.result.table])))

    def measure_games(self, rollout: Rollout) -> GameStatistics:
        """Read the rollout's results from the device."""
        result = Result(self.env.device.get(rollout.result.table))
        is_learner = rollout.is_learner.numpy(force=True).reshape(result.won.shape)
        tick_counts = len(rollout.dones) if self.env.autoreset else result.ticks
        shares = result.share[is_learner & ~is_learner.all(1, keepdims=True)]
        step_count = (tick_counts * is_learner.sum(1)).sum()
        return GameStatistics(
            int(step_count), float(result.ticks.mean()), len(shares), float(shares.sum())
        )

    def _assign_seats(
        self, config: Config, iteration: int, pool: AgentPool | None, rng: np.random.Generator
    ) -> Any:
        """Return [games, seats]: an index into `pool`, or -1 for the learner."""
        game_count, num_players = self.env.num_games, self.env.rules.num_players
        seating = np.full((game_count, num_players), -1)
        if pool:
            deals = np.arange(game_count)[:, None] // config.duplicate_count
            # Fractions of a deal carry over between iterations, so that a small share still counts.
            quota = config.pool_share * math.ceil(game_count / config.duplicate_count)
            pool_deal_count = math.ceil(quota * (iteration + 1)) - math.ceil(quota * iteration)
            is_opponent = (deals < pool_deal_count) & (
                (deals + iteration) % num_players != np.arange(num_players)
            )
            seating[is_opponent] = pool.sample(rng.random(is_opponent.sum()))
        return seating

    def _get_device_policy(self, agent: Agent) -> Model | Agent:
        if agent not in self._device_policies:
            self._device_policies[agent] = copy_to_device(agent, self.env.device)
        return self._device_policies[agent]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_device_policies": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _device_policies=WeakKeyDictionary())
