"""The PettingZoo parallel environment, and the base class that it shares with the AEC form."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Space
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from battle_pairs_env._util.arrays import Masks, Observations
from battle_pairs_env._util.checks import check_choice, check_int
from battle_pairs_env._util.names import make_seat_names
from battle_pairs_env.actions import make_masked_action_error
from battle_pairs_env.envs.spaces import make_action_space, make_observation_space
from battle_pairs_env.game import Game
from battle_pairs_env.observations.layout import get_observation_layout, get_state_layout
from battle_pairs_env.rules import Settings
from battle_pairs_env.runtime.records import allocate_buffers, make_reward_config

RENDER_MODES = ["human", "rgb_array", "ansi"]
_INTEGER_TYPES = frozenset((int, np.int64, np.int32))

ByAgent = dict[str, Any]
ParallelStep = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]


def get_deal_option(options: object) -> Any:
    """Return the "deal" in the `options` of `reset`, or None."""
    if options is not None and not isinstance(options, Mapping):
        raise ValueError(f"options must be a dict like {{'deal': [...]}}, not {options!r:.80}")
    return options.get("deal") if options else None


class PettingZooBase:
    """One game with its settings, spaces and rendering. A subclass defines `reset` and `step`."""

    metadata: dict[str, Any] = {  # noqa: RUF012
        "name": "battle_pairs_v0",
        "render_modes": RENDER_MODES,
        "is_parallelizable": True,
        "render_fps": 2,
    }

    def __init__(
        self,
        *,
        observation_mode: str = "dict",
        render_mode: str | None = None,
        render_seat: int | None = None,
        max_cycles: int | None = None,
        **settings: Any,
    ) -> None:
        self.settings = Settings.of(**settings)
        self.rules = rules = self.settings.rules
        flat = check_choice("observation_mode", observation_mode, ("dict", "flat")) == "flat"
        if render_mode is not None:
            render_mode = check_choice("render_mode", render_mode, RENDER_MODES)
        if render_seat is not None:
            render_seat = check_int("render_seat", render_seat, 0, rules.num_players - 1)
        self.render_mode, self.render_seat, self._flat = render_mode, render_seat, flat
        self.max_cycles = None if max_cycles is None else check_int("max_cycles", max_cycles, 1)
        #: Names the fields of an observation.
        self.layout = get_observation_layout(rules.num_players, rules.fouls)
        self.possible_agents = agents = list(make_seat_names(None, rules.num_players))
        self.agents: list[str] = []
        self.observation_spaces = {name: make_observation_space(rules, flat) for name in agents}
        self.action_spaces = {name: make_action_space(rules) for name in agents}
        state_layout = get_state_layout(rules.num_players, rules.fouls)
        self.state_space = Box(0, state_layout.high, dtype=np.float32)
        self._game: Game | None = None
        self._make_buffers()
        allows_masked = self.settings.illegal_action != "raise"
        #: The actions that need no further check, each as a Python int.
        self._valid_ids = {action: action for action in range(rules.num_actions) if allows_masked}
        self._all_false = dict.fromkeys(agents, False)

    def _make_buffers(self) -> None:
        self._buffers = buffers = allocate_buffers(self.rules)
        buffers["reward_config"] = make_reward_config(self.settings)
        features, masks = buffers["features"], buffers["masks"]
        seats = range(self.rules.num_players)
        self._seat_views = list(zip(seats, self.possible_agents, *features, *masks, strict=True))
        batches = buffers["words"][0, :, None].view(np.uint8), masks[0, :, None]
        self._compact_views = list(zip(*batches, strict=True))

    @property
    def game(self) -> Game:
        """The game in progress, hidden cards included. Copy it before stepping it directly."""
        if self._game is None:
            raise RuntimeError("call reset() first")
        return self._game

    def observation_space(self, agent: str) -> Space[Any]:
        """Return the seat's observation space."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        """Return the seat's action space."""
        return self.action_spaces[agent]

    def _deal_game(self, seed: int | None, options: object) -> tuple[ByAgent, ByAgent]:
        """Return the observations and infos of a new game."""
        deal = get_deal_option(options)
        if self._game is None:
            self._game = Game(self.rules, seed=seed, deal=deal)
        else:
            self._game.reset(seed, deal)
        self.agents = self.possible_agents[:]
        self._game.observe_into(self._buffers)
        observations, _, infos = self._build_outputs((0.0,) * len(self.agents))
        return observations, infos

    def _play_tick(self, game: Game, action_ids: tuple[int, ...]) -> ParallelStep:
        """Step `game` with one checked action for each seat."""
        observations, rewards, infos = self._build_outputs(
            game.step_into(self._buffers, action_ids)
        )
        terminations, truncations = self._all_false.copy(), self._all_false.copy()
        if game.done:
            terminations = dict.fromkeys(infos, True)
            for info, result in zip(infos.values(), game.results(), strict=True):
                info.update(result)
        elif self.max_cycles is not None and game.ticks >= self.max_cycles:
            truncations = dict.fromkeys(infos, True)
        return observations, rewards, terminations, truncations, infos

    def check_action(self, agent: str, action: Any) -> int:
        """Return the action as an int, or raise the ValueError that `step` would."""
        if type(action) in _INTEGER_TYPES and (cached := self._valid_ids.get(action)) is not None:
            return cached
        action_id = check_int(f"the action of {agent}", action, 0, self.rules.num_actions - 1)
        is_strict, seats = self.settings.illegal_action == "raise", self.possible_agents
        if is_strict and action_id not in self.game.legal_actions(seats.index(agent)):
            raise make_masked_action_error(agent, action_id)
        return action_id

    def _build_outputs(self, seat_rewards: tuple[float, ...]) -> tuple[ByAgent, ByAgent, ByAgent]:
        """Return the observations, rewards and infos, and render in the "human" mode."""
        if self.render_mode == "human":
            self.render()
        observations, rewards, infos, flat = {}, {}, {}, self._flat
        for seat, agent, features, mask in self._seat_views:
            # Copy, so that no seat's array shares memory with another's, or with the next step.
            row, mask = features.copy(), mask.copy()
            observations[agent] = row if flat else {"observation": row, "action_mask": mask}
            infos[agent] = {"action_mask": mask}
            rewards[agent] = seat_rewards[seat]
        return observations, rewards, infos

    def compact_view(self, seat: int) -> tuple[Observations, Masks]:
        """Return a seat's compact observation and mask, each as a batch of one, for an agent."""
        observation, mask = self._compact_views[seat]
        return observation.copy(), mask.copy()

    def state(self) -> NDArray[np.float32]:
        """Return the global state, hidden cards included, for a centralised critic."""
        return self.game.state()

    def render(self) -> Any:
        """Render the game according to `render_mode`."""
        return self.render_mode and self.render_game(self.game, self.render_seat)

    def render_game(self, game: Game, seat: int | None) -> Any:
        """Render any game in this `render_mode`, as `seat` sees it. None shows every hand."""
        if self.render_mode is None:
            return None
        from battle_pairs_env.render.modes import render_game

        return render_game(game, seat, self.render_mode, self.metadata["render_fps"])

    def close(self) -> None:
        """Close the window of the "human" mode."""
        if self.render_mode == "human":
            from battle_pairs_env.render.modes import close_window

            close_window()

    def _repr_svg_(self) -> str | None:
        return None if self._game is None else self._game._repr_svg_(self.render_seat)

    def _repr_html_(self) -> str | None:
        return None if self._game is None else self._game._repr_html_(self.render_seat)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ |= state
        # A copy's arrays no longer alias its buffers, so rebuild the views.
        self._make_buffers()
        if self._game is not None:
            self._game.observe_into(self._buffers)

    def __copy__(self) -> Self:
        return deepcopy(self)


class BattlePairsEnv(PettingZooBase, ParallelEnv[str, Any, int]):
    """Battle Pairs, with every seat acting on every tick.

    Args:
        observation_mode: "dict" for features and mask, or "flat" for the features alone.
            The mask is in the infos either way.
        render_mode: None or one of `metadata["render_modes"]`.
        render_seat: the seat whose view is rendered. None shows every hand.
        max_cycles: truncate a game after this many ticks. Every game ends even without it.
        settings: `variant`, `num_players` and the other rules, or `rules`; `reward`,
            `shaping_weight`, `shaping_gamma` and `illegal_action`.
    """

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Deal a game. `options={"deal": [...]}` fixes each seat's hand and pile."""
        return self._deal_game(seed, options)

    def step(self, actions: dict[str, Any]) -> ParallelStep:
        """Play one tick, with an action for every seat."""
        if not self.agents or self._game is None:
            if self._game is not None and not actions:
                return {}, {}, {}, {}, {}
            raise RuntimeError("no game is in progress; call reset()")
        action_ids: tuple[int, ...] = ()
        try:
            for agent in self.possible_agents:
                action_ids += (self.check_action(agent, actions[agent]),)
        except KeyError, TypeError, IndexError:
            raise self._make_seats_error(actions) from None
        if len(actions) != len(action_ids):
            raise self._make_seats_error(actions)
        _, _, terminations, truncations, _ = step = self._play_tick(self._game, action_ids)
        if terminations[agent] or truncations[agent]:
            self.agents = []
        return step

    def _make_seats_error(self, actions: Any) -> ValueError:
        if not isinstance(actions, Mapping):
            return ValueError(f"actions must be a dict by seat name, not {actions!r:.80}")
        problems = [f"{agent} has no action" for agent in self.agents if agent not in actions]
        problems += [
            f"{key!r:.40} (action {value!r:.40}) is not a seat"
            for key, value in actions.items()
            if key not in self.agents
        ]
        return ValueError(f"{'; '.join(problems[:4])}; the seats are {', '.join(self.agents)}")
