"""OpenSpiel. Importing this module registers the simultaneous game "python_battle_pairs"."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python.bots import policy as policy_bots
from open_spiel.python.policy import Policy

from battle_pairs_env._util.checks import check_int
from battle_pairs_env.actions import describe_action
from battle_pairs_env.agents import load_agent
from battle_pairs_env.agents.base import RecurrentAgent
from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.cards import NUM_RANKS
from battle_pairs_env.core.scoring import compute_seat_outcome
from battle_pairs_env.core.state import COUNTDOWN_TICKS
from battle_pairs_env.envs.openspiel_chance import Deal
from battle_pairs_env.envs.openspiel_history import Node, resample_history
from battle_pairs_env.observations.decoding import describe_observation, read_observation
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.rules import Rules, Settings

OPENSPIEL_ID = "python_battle_pairs"


def _rules_to_parameters(rules: Rules) -> dict[str, Any]:
    parameters = asdict(rules)
    parameters["players"] = parameters.pop("num_players")
    if rules.ranks.isdigit():
        parameters["ranks"] += ";"  # or OpenSpiel would read a game's string back as a number
    return parameters


_DEFAULTS = _rules_to_parameters(Rules()) | {"hand_size": 0}  # 0 for the usual size


def _make_game_type(goal: str) -> Any:
    utility = pyspiel.GameType.Utility
    return pyspiel.GameType(
        short_name=OPENSPIEL_ID,
        long_name="Battle Pairs",
        dynamics=pyspiel.GameType.Dynamics.SIMULTANEOUS,
        chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
        information=pyspiel.GameType.Information.IMPERFECT_INFORMATION,
        utility=utility.IDENTICAL if goal == "together" else utility.ZERO_SUM,
        reward_model=pyspiel.GameType.RewardModel.TERMINAL,
        max_num_players=4,
        min_num_players=2,
        provides_information_state_string=True,
        provides_information_state_tensor=True,
        provides_observation_string=True,
        provides_observation_tensor=True,
        parameter_specification=_DEFAULTS,
    )


def openspiel_game(rules: Rules | None = None, **settings: Any) -> Any:
    """Return the OpenSpiel game for `rules`, or for `variant` and settings given as keywords."""
    rules = Rules.of(**settings) if rules is None else Settings.of(rules=rules, **settings).rules
    return pyspiel.load_game(OPENSPIEL_ID, _rules_to_parameters(rules))


class AgentPolicy(Policy):
    """An agent as an OpenSpiel policy for every seat.

    Args:
        game: from `openspiel_game`, as it is or after `pyspiel.convert_to_turn_based`.
        agent: anything that `load_agent` accepts.
    """

    def __init__(self, game: Any, agent: AgentLike) -> None:
        super().__init__(game, list(range(game.num_players())))
        parameters = game.get_parameters()
        self.agent = load_agent(agent, _parameters_to_rules(parameters.get("game", parameters)))
        if isinstance(self.agent, RecurrentAgent):
            raise ValueError(f"{self.agent.name} has memory; AgentPolicy needs a stateless agent")
        self._cache: dict[bytes, dict[int, float]] = {}

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        """Return the agent's probability for each legal action."""
        seat = state.current_player() if player_id is None else player_id
        # The turn-based wrapper prepends its own features.
        features = np.array(state.observation_tensor(seat)[-self.agent.layout.size :], np.float32)
        if (key := features.tobytes()) not in self._cache:
            legal, mask = state.legal_actions(seat), np.zeros(self.agent.rules.num_actions, np.int8)
            mask[legal] = 1
            probabilities = self.agent.probabilities(features, mask)
            if probabilities[mask == 0].any():
                raise ValueError(f"{self.agent.name} plays masked actions, illegal in OpenSpiel")
            self._cache[key] = dict(zip(legal, probabilities[legal].tolist(), strict=True))
        return dict(self._cache[key])


class PolicyBot(policy_bots.PolicyBot):
    """`PolicyBot(player_id, rng, policy)` plays an `AgentPolicy` or any other OpenSpiel policy.

    OpenSpiel's class returns -1 where only action 0, which is waiting, is legal.
    """

    def step_with_policy(self, state: Any) -> tuple[list[tuple[int, float]], int]:
        """Return each legal action with its probability, and a sampled action."""
        seats = [self._player_id] if state.is_simultaneous_node() else []  # C++ policies take none
        policy = self._policy.action_probabilities(state, *seats)
        return list(policy.items()), int(self._rng.choice(list(policy), p=list(policy.values())))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._player_id, self._rng, self._policy)


def _parameters_to_rules(parameters: dict[str, Any]) -> Rules:
    settings = {name: parameters.get(name, default) for name, default in _DEFAULTS.items()}
    settings["hand_size"] = settings["hand_size"] or None
    return Rules(num_players=settings.pop("players"), **settings)


class BattlePairsGame(pyspiel.Game):
    """The OpenSpiel game. Returns are outcomes: zero-sum, or identical with `goal="together"`."""

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        self.rules = rules = _parameters_to_rules(params or {})
        self._root_node = Node.from_deal(Deal.start(rules))  # every clone starts from it
        info = pyspiel.GameInfo(
            num_distinct_actions=rules.num_actions,
            max_chance_outcomes=NUM_RANKS,
            num_players=rules.num_players,
            min_utility=compute_seat_outcome(0, 1, rules.num_sides),
            max_utility=1.0,
            utility_sum=None if rules.goal == "together" else 0.0,
            max_game_length=2 * len(rules.deck) + COUNTDOWN_TICKS * rules.fouls,
        )
        super().__init__(_make_game_type(rules.goal), info, _rules_to_parameters(rules))

    def new_initial_state(self) -> BattlePairsState:
        """Return the state before the deal."""
        return BattlePairsState(self, self._root_node)

    def max_chance_nodes_in_history(self) -> int:
        """Return an upper bound on the chance events of the deal and of the foul catches."""
        rules, catches = self.rules, self.max_game_length() * self.rules.fouls
        return 1 + len(rules.deck) + rules.num_players * (len(rules.ranks) + catches)

    def make_py_observer(self, iig_obs_type: Any = None, params: Any = None) -> Observer | None:
        """Return an observer of one seat's view, with or without perfect recall.

        Any other type of observation gives None, which OpenSpiel reads as unsupported.
        """
        if params:
            raise ValueError(f"Battle Pairs has no observation parameters; got {params!r:.80}")
        obs_type = iig_obs_type or pyspiel.IIGObservationType(perfect_recall=False)
        if not obs_type.public_info or obs_type.private_info.name != "SINGLE_PLAYER":
            return None
        return Observer(self.rules, self.max_game_length(), obs_type.perfect_recall)

    def __reduce__(self) -> tuple[Any, ...]:
        # OpenSpiel's own pickling skips `__init__`, and so loses the attributes.
        return openspiel_game, (self.rules,)


class BattlePairsState(pyspiel.State):
    """A history. Chance deals all the cards first, and then judges each foul as it comes."""

    def __init__(self, game: BattlePairsGame, node: Node) -> None:
        super().__init__(game)
        self._node = node

    def current_player(self) -> Any:
        return self._node.player

    def is_terminal(self) -> bool:
        return bool(self._node.player == pyspiel.PlayerId.TERMINAL)

    def chance_outcomes(self) -> list[tuple[int, float]]:
        """Return the next event of the deal; or 0 for an uncaught foul and 1 for a caught one."""
        deal = self._node.deal
        if self._node.game is None:
            return [(outcome, probability) for outcome, (probability, *_) in deal.outcomes.items()]
        probabilities = (1 - deal.rules.catch_probability, deal.rules.catch_probability)
        return [(outcome, p) for outcome, p in enumerate(probabilities) if p]

    def returns(self) -> list[float]:
        """Return each seat's outcome, or zeros before the end."""
        game = self._node.game
        if game is None or not game.done:
            return [0.0] * self._node.deal.rules.num_players
        won = [result["won"] for result in game.results()]
        winner_count = 1 if game.rules.goal == "together" else sum(won)
        return [compute_seat_outcome(win, winner_count, game.rules.num_sides) for win in won]

    def resample_from_infostate(self, player_id: int, sampler: Callable[[], float]) -> Any:
        """Return a random history with the same information state for `player_id`.

        `sampler` returns uniform numbers in [0, 1), as `pyspiel.UniformProbabilitySampler` does.
        """
        node, state = self._node, self.get_game().new_initial_state()
        if self.is_chance_node():
            raise ValueError("resample_from_infostate requires a simultaneous or terminal node")
        seat = check_int("player_id", player_id, 0, self.num_players() - 1)
        cards, actions = resample_history(node, seat, int(sampler() * 2**53))
        while state.is_chance_node():
            state.apply_action(state._node.deal.find_outcome(node.deal.sizes, cards))
        for tick, joint_action in enumerate(actions):
            state.apply_actions(joint_action)
            for pending_seat in state._node.pending_seats:
                state.apply_action(int(pending_seat in node.list_caught_seats(tick)))
        return state

    def string_to_action(self, *arguments: Any) -> int:
        """Invert `action_to_string`. The inherited method fails at a simultaneous node."""
        *player, string = arguments
        return {self.action_to_string(*player, a): a for a in self.legal_actions(*player)}[string]

    def _to_struct(self) -> dict[str, Any]:
        node = self._node
        return {"holdings": node.deal.holdings, "actions": node.actions, "history": self.history()}

    def _to_observation_struct(self, player: int) -> dict[str, Any]:
        return asdict(read_observation(self.observation_tensor(player), self._node.deal.rules))

    def _action_to_struct(self, player: int, action: int) -> dict[str, Any]:
        return {"action": action, "description": self._action_to_string(player, action)}

    def _struct_to_actions(self, struct: dict[str, Any]) -> list[int]:
        return [struct["action"]]

    def _legal_actions(self, player: int) -> list[int]:
        assert self._node.game is not None
        return self._node.game.legal_actions(player)

    def _apply_action(self, action: int) -> None:
        node = self._node
        if node.player != pyspiel.PlayerId.CHANCE:
            raise ValueError("apply_action requires a chance node; pass all seats to apply_actions")
        if action not in dict(self.chance_outcomes()):
            raise ValueError(f"action={action} is not an outcome of this chance event")
        if node.game is None:
            self._node = Node.from_deal(node.deal.apply_outcome(action))
            return
        caught = node.caught + node.pending_seats[:action]
        node = replace(node, pending_seats=node.pending_seats[1:], caught=caught)
        self._node = node if node.pending_seats else node.play_tick(caught)

    def _apply_actions(self, actions: list[int]) -> None:
        if self._node.player != pyspiel.PlayerId.SIMULTANEOUS:
            raise ValueError("apply_actions requires a simultaneous node")
        node = replace(self._node, actions=(*self._node.actions, tuple(actions)))
        # Catching every seat identifies those that commit a foul, without duplicating a rule.
        all_caught = node.play_tick(range(len(actions)))
        pending_seats = tuple(all_caught.list_caught_seats(len(node.actions) - 1))
        self._node = replace(node, pending_seats=pending_seats) if pending_seats else all_caught

    def _action_to_string(self, player: int, action: int) -> str:
        node = self._node
        if player != pyspiel.PlayerId.CHANCE:
            return describe_action(action)
        if node.pending_seats:
            return f"player_{node.pending_seats[0]} is {'caught' if action else 'not caught'}"
        outcomes = node.deal.outcomes
        return outcomes[action][1] if action in outcomes else f"chance outcome {action}"

    def __str__(self) -> str:
        node = self._node
        deal = f"Deal: {' | '.join(node.deal.holdings)}"
        if node.game is None:
            return f"{deal} (sizes {node.deal.sizes}, {node.deal.rank_index} ranks counted)"
        seats = node.pending_seats
        pending = f"\nJudging {seats}, caught {node.caught}" if seats else ""
        return f"{deal}\nActions: {node.actions}\n{node.game}{pending}"


@lru_cache(maxsize=65_536)
def _describe_cached(encoded: bytes, rules: Rules) -> str:
    return describe_observation(np.frombuffer(encoded, np.uint8), rules)


class Observer:
    """A seat's observation; or, with perfect recall, all its observations and actions so far."""

    def __init__(self, rules: Rules, max_ticks: int, perfect_recall: bool) -> None:
        self._rules, self._perfect_recall = rules, perfect_recall
        self._scale = get_observation_layout(rules.num_players, rules.fouls).scale
        size = len(self._scale)
        self._shape = (max_ticks + 1, size + rules.num_actions) if perfect_recall else (size,)
        self.tensor = np.zeros(self._shape, np.float32).ravel()

    @property
    def dict(self) -> Any:
        """A named view of `tensor`."""
        name = "ticks" if self._perfect_recall else "observation"
        return {name: self.tensor.reshape(self._shape)}

    def set_from(self, state: BattlePairsState, player: int) -> None:
        """Write the tensor. With perfect recall, a tick's row has features and a one-hot action."""
        node, size = state._node, len(self._scale)
        self.tensor[:] = 0
        observations = node.observations if self._perfect_recall else node.observations[-1:]
        encoded = np.frombuffer(b"".join(encoded[player] for encoded in observations), np.uint8)
        rows = self.tensor.reshape(-1, self._shape[-1])
        rows[: len(observations), :size] = encoded.reshape(-1, size) * self._scale
        for tick, actions in enumerate(node.actions if self._perfect_recall else ()):
            rows[tick, size + actions[player]] = 1

    def string_from(self, state: BattlePairsState, player: int) -> str:
        """Return the observation or information state as text."""
        node, lines = state._node, [f"player_{player}"]
        if not self._perfect_recall:
            lines += [_describe_cached(row[player], self._rules) for row in node.observations[-1:]]
            return "\n".join(lines)
        for tick, encoded in enumerate(node.observations):
            lines.append(_describe_cached(encoded[player], self._rules))
            lines += [f"> {describe_action(a[player])}" for a in node.actions[tick : tick + 1]]
        return "\n".join(lines)


pyspiel.register_game(_make_game_type("win"), BattlePairsGame)
