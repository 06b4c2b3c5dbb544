"""PPO's iteration: play a batch of games, then improve the policy on their decisions."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from battle_pairs_env import Agent, Rules, load_agent
from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.agents.pool import AgentPool, Mixture, load_mixture
from battle_pairs_env.internal import limit_threads, show_progress_bar

from ..adam import Adam
from ..config import Config
from ..distributed import ProcessGroup, select_local_device
from ..hooks import Schedule, load_hook
from ..imitation import start_from
from ..model import Model, make_model
from .cuda_graphs import GraphCache, describe_module
from .league import League
from .masking import has_fixed_shapes
from .metrics import summarise_update
from .policy_lag import PolicyLag
from .rollout import Rollout
from .sampler import GameStatistics, Sampler
from .schedules import compute_schedule
from .update import Updater

_SNAPSHOTS_PER_RUN = 20
#: The independent random streams of one iteration.
_PLAY_STREAM, _UPDATE_STREAM, _LEAGUE_STREAM = range(3)


class _Games(NamedTuple):
    rollout: Rollout
    #: The index of the league's opponent, if it had one.
    opponent_index: int | None


class Learner:
    """A policy in training, without a run directory. `train` drives one, and so may you.

    Args:
        rules: the rules to train under.
        config: the options. Those that only concern a run, such as `evaluations`, are not used.
        group: the ranks to average gradients with. None trains alone.

    Attributes:
        steps: how many have been played.
        iteration: how many iterations have finished.
        model: its `module` is the torch module that is being trained.
        rollout: the last iteration's ticks, which the next overwrites, and its games' `result`.
    """

    def __init__(self, rules: Rules, config: Config, group: ProcessGroup | None = None) -> None:
        self.rules, self.config, self.group = rules, config, group or ProcessGroup()
        device_name = select_local_device(config.device)
        # With a policy lag, one sampler plays while the update reads the other's buffers.
        self._samplers = [
            Sampler(rules, config, device_name, load_hook(config.reward_function))
            for _ in range(1 + config.policy_lag)
        ]
        self.env = self._samplers[0].env
        device, seed = self.env.device, int(np.random.default_rng(config.seed).integers(2**63))
        self.model = make_model(rules, config, device, seed)
        #: An earlier policy, for a KL penalty. It is renewed every `kl_every` iterations.
        self.reference_policy = deepcopy(self.model).eval().requires_grad_(False)
        self.policy_lag = PolicyLag(self.model, self._play) if config.policy_lag else None
        self.optimizer = Adam(self.model, eps=1e-5)
        agents = [load_agent(agent, rules) for agent in config.opponents or ()]
        self.league = League(agents, rules.num_sides, config.snapshots)
        generator = torch.Generator(device.name)
        losses = map(load_hook, (config.loss_function, config.extra_loss))
        self._updater = Updater(
            self.model, self.reference_policy, self.optimizer, self.group, generator, *losses
        )
        self._update_graphs = GraphCache(generator)
        self._schedule_buffer = torch.zeros(len(Schedule._fields), device=device.name)
        self.iteration = self.steps = self.snapshots_taken = 0
        self.rollout: Rollout

    def agent(self) -> Agent:
        """Return a frozen copy of the policy as it is now."""
        return self.model.freeze_policy()

    def start_from(self, agent: AgentLike) -> None:
        """Begin with another agent's policy."""
        rng = np.random.default_rng(self.config.seed)
        with self._seed_user_code(self.config.seed):
            start_from(self.model, load_agent(agent, self.rules), rng)

    def warm_up(self) -> None:
        """Compile and load what an iteration needs, using a small separate learner."""
        shared = {name: getattr(self.config, name) for name in ("network", "critic", "device")}
        pool: dict[str, Any] = {"pool_share": 0.5, "snapshots": 0} if self.config.pool_share else {}
        Learner(self.rules, Config(games=16, minibatches=1, **pool | shared)).iterate(0)

    def until_steps(self) -> Iterator[dict[str, float]]:
        """Iterate until the config's budget in steps is spent, and yield each one's metrics."""
        if not self.config.steps:
            raise ValueError("until_steps needs a config with steps")
        with show_progress_bar("Training") as bar:
            while self.steps < self.config.steps:
                bar.update(progress := self.steps / self.config.steps)
                yield self.iterate(progress)

    def iterate(self, progress: float, opponents: Mixture | None = None) -> dict[str, float]:
        """Play and learn once, and return the metrics.

        Args:
            progress: the fraction of the budget that is spent, for the schedules.
            opponents: a mixture that plays the `pool_share` of the games, in place of the pool.
        """
        config, model, lag = self.config, self.model, self.policy_lag
        if opponents is not None and not config.pool_share:
            raise ValueError("opponents requires pool_share > 0; got pool_share=0")
        if opponents is not None and lag:
            raise ValueError("opponents requires policy_lag=0; got policy_lag=1")
        pool = None if opponents is None else load_mixture(opponents, self.rules)
        update_seed, user_seed = (
            self._make_rng(_UPDATE_STREAM, self.iteration).integers(2**63, size=2).tolist()
        )
        self._updater.generator.manual_seed(update_seed)
        self.group.synchronize_module(model, includes_frozen_state=self.iteration == 0)

        with limit_threads(config.threads), self._seed_user_code(user_seed):
            games = lag and lag.pop_games(self.iteration)
            self._freeze_policies(progress, uses_league=pool is None)
            games = games or self._play(self.iteration, model, pool)
            self.rollout = games.rollout
            if lag:
                statistics = self._record_games(games)  # the next opponent depends on the result
                with lag.play_ahead(self.iteration):
                    metrics = self._update(progress)
            else:
                metrics = self._update(progress)
                statistics = self._record_games(games)
        self.iteration += 1
        return metrics | {"game_length": statistics.mean_length}

    def _make_rng(self, stream: int, iteration: int) -> np.random.Generator:
        """Derive it from `(seed, rank, iteration)`, so that resuming repeats an unbroken run."""
        rank = 0 if stream == _LEAGUE_STREAM else self.group.rank  # all ranks meet one opponent
        return np.random.default_rng(
            np.random.SeedSequence(self.config.seed, spawn_key=(rank, iteration, stream))
        )

    def _freeze_policies(self, progress: float, uses_league: bool) -> None:
        """Take a snapshot and renew the reference policy, if they are due."""
        config = self.config
        is_snapshot_due = (
            progress * max(_SNAPSHOTS_PER_RUN, config.snapshots) >= self.snapshots_taken
        )
        if uses_league and config.pool_share and config.snapshots and is_snapshot_due:
            self.league.add_snapshot(self.agent())
            self.snapshots_taken += 1
        if config.uses_reference_policy and self.iteration % config.kl_every == 0:
            self.reference_policy.load_state_dict(self.model.state_dict())

    def _play(self, iteration: int, policy: Model, pool: AgentPool | None = None) -> _Games:
        index = None
        if pool is None and self.config.pool_share:
            index = self.league.sample_opponent(self._make_rng(_LEAGUE_STREAM, iteration))
            pool = AgentPool([self.league.agents[index]], [1.0])
        sampler = self._samplers[iteration % len(self._samplers)]
        rng = self._make_rng(_PLAY_STREAM, iteration)
        return _Games(sampler.play(policy, self.config, iteration, pool, rng), index)

    def _record_games(self, games: _Games) -> GameStatistics:
        statistics = self._samplers[0].measure_games(games.rollout)
        step_count, game_count, win_count = self.group.sum(
            statistics.step_count, statistics.pool_game_count, statistics.pool_win_count
        )
        self.steps += int(step_count)
        if games.opponent_index is not None and game_count:
            self.league.record_win_rate(games.opponent_index, win_count / game_count)
        return statistics

    def _update(self, progress: float) -> dict[str, float]:
        config, graph_key = self.config, None
        schedule = compute_schedule(config, progress, self.iteration)
        if has_fixed_shapes(self.env.device):  # a graph would freeze Python floats
            self._schedule_buffer.copy_(torch.tensor(schedule), non_blocking=True)
            schedule = Schedule(*self._schedule_buffer)
            # It would freeze the variables that a user's loss reads, too.
            if not (config.loss_function or config.extra_loss) and self.group.size == 1:
                graph_key = describe_module(self.model), repr(config)
        update = partial(self._updater.update, self.rollout, config, schedule)
        log = self._update_graphs.run(update, graph_key)
        return summarise_update(log, self.rollout, self.model, config)

    @contextmanager
    def _seed_user_code(self, seed: int) -> Iterator[None]:
        """Seed torch's global generator for a user's code, such as dropout, and then restore it."""
        device = torch.device(self.env.device.name)
        gpu_indices = [device.index] if device.type == "cuda" else []
        with torch.random.fork_rng(gpu_indices, enabled=self.config.has_user_code):
            if self.config.has_user_code:
                for generator in (
                    torch.default_generator,
                    *(torch.cuda.default_generators[i] for i in gpu_indices),
                ):
                    generator.manual_seed(seed % 2**63)
            yield
