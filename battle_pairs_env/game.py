"""One game that can be stepped, copied and resampled, without spaces or rewards."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Records
from battle_pairs_env._util.checks import check_bool, check_int, validate_keys
from battle_pairs_env._util.seeding import KeySource
from battle_pairs_env.actions import FOULS, NO_FOUL
from battle_pairs_env.cards import format_rank_counts, format_ranks
from battle_pairs_env.compiler.typed_kernels import TypedKernels
from battle_pairs_env.core.observing import RESULT_SIZE
from battle_pairs_env.core.state import get_game_dtype
from battle_pairs_env.observations import decoding
from battle_pairs_env.observations.layout import Layout, get_state_layout
from battle_pairs_env.rules import RULE_KEYWORDS, Rules, require_rules
from battle_pairs_env.runtime import batch_kernels, game_kernels
from battle_pairs_env.runtime.cpu import CPU
from battle_pairs_env.runtime.records import allocate_buffers, make_blank_game
from battle_pairs_env.runtime.results import Result

MAX_SEED = 2**63 - 1


@cache
def _get_kernels(num_players: int, fouls: bool) -> TypedKernels:
    """One instance per record dtype, which the arguments determine."""
    return TypedKernels(game_kernels)


class Game:
    """One game that can be stepped, copied and resampled. Seats are numbered from 0.

    Args:
        rules: a `Rules`. Or leave it out, and pass `variant` and settings as keywords.
        seed: seeds the deal and the catching of fouls; None takes fresh entropy.
        deal: one string per seat: the hand, then the pile from the top down.
    """

    __slots__ = ("_kernels", "_memory", "_seeded", "done", "record", "rules")

    rules: Rules
    #: Whether the game has ended.
    done: bool
    #: The game as compiled code reads it. Its layout is not a stable interface.
    record: Records
    _kernels: TypedKernels

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        seed: int | None = None,
        deal: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        if rules is not None and settings:
            validate_keys(settings, RULE_KEYWORDS)
            raise ValueError(f"give either rules or {', '.join(settings)}, not both")
        self.rules = Rules.of(**settings) if rules is None else require_rules(rules)
        self._set_record(make_blank_game(self.rules).tobytes())
        self._seeded = False
        self.reset(seed, deal)

    @classmethod
    def from_record(cls, rules: Rules, memory: bytes, seeded: bool = True) -> Game:
        """Wrap the bytes of a record that the engine wrote under these rules."""
        if len(memory) != get_game_dtype(rules.num_players, rules.fouls).itemsize:
            raise ValueError("this game was saved under other rules, or by another release")
        game = object.__new__(cls)
        game.rules, game._seeded = rules, seeded
        game._set_record(memory)
        return game

    def _set_record(self, memory: bytes) -> None:
        self._memory = bytearray(memory)
        num_players, fouls = self.rules.num_players, self.rules.fouls
        self.record = np.frombuffer(self._memory, get_game_dtype(num_players, fouls))
        self._kernels = _get_kernels(num_players, fouls)
        self.done = bool(self.record["ending"][0])

    def reset(self, seed: int | None = None, deal: Sequence[str] | None = None) -> None:
        """Start a new game. Without `seed`, it follows from the last seed, if there was one."""
        holdings = None if deal is None else self.rules.parse_deal(deal)
        if seed is not None or not self._seeded:
            key, self._seeded = KeySource(seed).next_signed_key(), seed is not None
            if self._seeded:  # a shuffle starts from the order that the cards are in
                self._set_record(make_blank_game(self.rules).tobytes())
            self._kernels.reseed_game(self.record, key)
        if holdings is not None:
            cards = [card for holding in holdings for card in holding]
            self.record["cards"][0, : len(cards)] = cards
            self.record["seats"]["pile_count"] = [len(holding) for holding in holdings]
        self._kernels.reset_game(self.record, holdings is None)
        self.done = False

    def copy(self) -> Game:
        """Return an independent game that will continue identically."""
        clone = object.__new__(Game)
        clone.rules, clone.done, clone._kernels = self.rules, self.done, self._kernels
        clone._seeded = self._seeded
        clone._memory = self._memory[:]  # NumPy would copy a nested record field by field
        clone.record = np.frombuffer(clone._memory, self.record.dtype)
        return clone

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return Game.from_record, (self.rules, bytes(self._memory), self._seeded)

    def step(self, actions: Sequence[int], caught: Sequence[bool] | None = None) -> None:
        """Play one action per seat. A masked action is a broken rule.

        `caught` replaces the random draw: for each seat, whether a foul on this tick is caught.
        """
        if self.done:
            raise RuntimeError("the game is over; call reset()")
        checked_actions = self._check_per_seat("actions", actions)
        max_action = self.rules.num_actions - 1
        for action in checked_actions:
            if type(action) is not int or not 0 <= action <= max_action:
                checked_actions = tuple(
                    check_int(f"the action of seat {seat}", action, 0, max_action)
                    for seat, action in enumerate(checked_actions)
                )
                break
        catches = game_kernels.RANDOM_CATCHES
        if caught is not None:
            flags = enumerate(self._check_per_seat("caught", caught))
            catches = sum(check_bool("caught", is_caught) << seat for seat, is_caught in flags)
        self.done = self._kernels.step(self.record, checked_actions, catches) != 0

    def step_into(self, buffers: Records, actions: tuple[int, ...]) -> tuple[float, ...]:
        """`step` and `observe_into` in one call, for environments. Return a reward for each seat.

        The caller must have checked that `actions` holds one valid Python int per seat.
        """
        ending, rewards = self._kernels.step_and_observe(self.record, buffers, actions)
        self.done = ending != 0
        return rewards

    def observe_into(self, buffers: Records) -> None:
        """Write every seat's observation and mask into an environment's buffers."""
        self._kernels.observe(self.record, buffers)

    def _check_per_seat(self, name: str, values: Any) -> tuple[Any, ...]:
        num_players = self.rules.num_players
        is_sequence = isinstance(values, list | tuple) or getattr(values, "ndim", 0) == 1
        if not is_sequence or len(values) != num_players:
            raise ValueError(f"{name} must list {num_players} values, not {values!r:.80}")
        return tuple(values)

    def _check_seat(self, seat: int) -> int:
        if type(seat) is int and 0 <= seat < self.rules.num_players:
            return seat
        return check_int("seat", seat, 0, self.rules.num_players - 1)

    def resample(self, seat: int, seed: int | None = None) -> Game:
        """Return a copy with all that `seat` cannot see resampled, future catches included.

        The seat's observation and mask stay the same. The draw is uniform over the arrangements
        that fit the observation; it is not conditioned on the other seats' actions.
        """
        if self.done:
            raise RuntimeError("the game is over, so nothing is left to resample")
        key = secrets.randbits(63) if seed is None else check_int("seed", seed, 0, MAX_SEED)
        clone = self.copy()
        self._kernels.resample_hidden(clone.record, self._check_seat(seat), key)
        return clone

    def legal_actions(self, seat: int) -> list[int]:
        """Return the actions that the seat's mask allows, lowest first."""
        actions = bytearray(self.rules.num_actions)
        count = self._kernels.list_legal_actions(self.record, self._check_seat(seat), actions)
        return list(actions[:count])

    def observations(self) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
        """Return the features [seats, observation_size] and the masks [seats, actions]."""
        buffers = allocate_buffers(self.rules)
        self.observe_into(buffers)
        return buffers["features"][0], buffers["masks"][0]

    def observation(self, seat: int) -> dict[str, NDArray[Any]]:
        """Return what the environment would give this seat, ready for `agent.act`."""
        seat = self._check_seat(seat)
        features, masks = self.observations()
        return {"observation": features[seat].copy(), "action_mask": masks[seat].copy()}

    def _read_state(self) -> tuple[NDArray[np.uint8], Layout]:
        """Return the compact global state, and its layout."""
        layout = get_state_layout(self.rules.num_players, self.rules.fouls)
        scratch = np.empty((1, self.rules.num_players, self.rules.num_features), np.uint8)
        states, words = np.empty((1, layout.size), np.uint8), scratch.view(np.int64)
        CPU.run(batch_kernels.write_state_row, 1, self.record, words, scratch, states)
        return states[0], layout

    def state(self) -> NDArray[np.float32]:
        """Return the global state, hidden cards included, as features."""
        state, layout = self._read_state()
        return state * layout.scale

    def hands_and_piles(self) -> list[tuple[str, str]]:
        """Return each seat's hand, and its pile from the top down."""
        (state, layout), seats = self._read_state(), range(self.rules.num_players)
        hands = (format_rank_counts(state[layout[f"player_{seat}.hand"]]) for seat in seats)
        orders = (state[layout[f"player_{seat}.pile_order"]] for seat in seats)
        piles = (format_ranks(order[order > 0] - 1) for order in orders)
        return list(zip(hands, piles, strict=True))

    @property
    def holdings(self) -> list[str]:
        """Each seat's hand and then its pile. Before the first tick, this is the deal."""
        return [hand + pile for hand, pile in self.hands_and_piles()]

    @property
    def ticks(self) -> int:
        """How many ticks have been played."""
        return int(self.record["ticks"][0])

    @property
    def last_fouls(self) -> list[str | None]:
        """The foul that each seat committed on the last tick, caught or not, or None."""
        kinds = self.record["seats"]["foul"][0].tolist() or [NO_FOUL] * self.rules.num_players
        return [None if kind == NO_FOUL else FOULS[kind - 1] for kind in kinds]

    def results(self) -> list[dict[str, Any]]:
        """Return each seat's final info: score, won, ending and so on."""
        if not self.done:
            raise RuntimeError("the game is not over, and its result would reveal hidden cards")
        table = np.zeros((self.rules.num_players, RESULT_SIZE), np.int16)
        self._kernels.write_final_results(self.record, table)
        return Result(table).infos(self.rules.fouls)

    def view(self, seat: int | None = None) -> decoding.DecodedObservation:
        """Return what a seat knows, with that seat first. None gives every hand, from seat 0."""
        view = decoding.read_observation(self.observation(0 if seat is None else seat), self.rules)
        if seat is not None:
            return view
        pairs = zip(view.seats, self.hands_and_piles(), strict=True)
        return replace(view, seats=tuple(replace(state, hand=hand) for state, (hand, _) in pairs))

    def describe(self, seat: int | None = None) -> str:
        """Return the table as text, as one seat sees it. None shows every hand."""
        view, num_players = self.view(seat), self.rules.num_players
        names = [f"player_{((seat or 0) + offset) % num_players}" for offset in range(num_players)]
        lines = [f"Tick {self.ticks}", decoding.format_decoded_observation(view, names)]
        if self.done:
            results = self.results()
            winners = [f"player_{i}" for i, result in enumerate(results) if result["won"]]
            ending = results[0]["ending"].replace("_", " ")
            lines.append(f"Ended {ending}: won by {', '.join(winners) or 'nobody'}.")
        return "\n".join(lines)

    __str__ = describe

    def _repr_svg_(self, seat: int | None = None) -> str:
        from battle_pairs_env.render.picture import Picture

        return Picture(self, seat).svg()

    def _repr_html_(self, seat: int | None = None) -> str:
        from battle_pairs_env.render.picture import Picture

        return Picture(self, seat)._repr_html_()
