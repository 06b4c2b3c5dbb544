"""The PettingZoo turn-by-turn (AEC) environment."""

from typing import Any

from pettingzoo import AECEnv

from battle_pairs_env.envs.parallel import PettingZooBase


class BattlePairsAECEnv(PettingZooBase, AECEnv[str, Any, int]):
    """Battle Pairs, with one seat acting at a time. It takes the keywords of `parallel_env`.

    Actions are buffered until the last seat has acted, so no seat observes another's action.
    PettingZoo's `parallel_to_aec` would report a bad action only then, and to the wrong seat.

    Rewards arrive only after the last seat, so PettingZoo's Stable-Baselines3 tutorial, which
    trains on the turns as one stream, rewards only that seat. Use `sb3_vec_env` instead.
    """

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal a game. `options={"deal": [...]}` fixes each seat's hand and pile."""
        self._observations, self.infos = self._deal_game(seed, options)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self.terminations, self.truncations = self._all_false.copy(), self._all_false.copy()
        self._pending_actions: tuple[int, ...] = ()
        self.agent_selection = self.agents[0]

    def observe(self, agent: str) -> Any:
        """Return the seat's observation from the start of this tick."""
        if self._game is None:
            raise RuntimeError("call reset() first")
        if agent not in self._observations:
            seats = ", ".join(self.possible_agents)
            raise ValueError(f"{agent!r:.40} is not a seat; the seats are {seats}")
        return self._observations[agent]

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Return the selected seat's observation, reward, termination, truncation and info."""
        if not self.agents:
            raise RuntimeError("no game is in progress; call reset()")
        return super().last(observe)

    def step(self, action: Any) -> None:
        """Take the selected seat's action, or None once the game is over."""
        agents = self.agents
        if not agents:
            raise RuntimeError("no game is in progress; call reset()")
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            if action is not None:
                raise ValueError(f"the game is over, so {agent} must give None, not {action!r:.80}")
            self._was_dead_step(action)
            return
        self._pending_actions = actions = (*self._pending_actions, self.check_action(agent, action))
        self.agent_selection = agents[len(actions) % len(agents)]
        if len(actions) < len(agents):
            self.rewards, self._cumulative_rewards[agent] = dict.fromkeys(agents, 0.0), 0.0
            return
        self._pending_actions, step = (), self._play_tick(self.game, actions)
        self._observations, self.rewards, self.terminations, self.truncations, self.infos = step
        self._cumulative_rewards = self.rewards.copy()
