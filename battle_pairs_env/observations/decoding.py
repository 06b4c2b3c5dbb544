"""Decoding one seat's observation into dataclasses and text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from battle_pairs_env.actions import FOULS
from battle_pairs_env.cards import PENALTY, RANKS, format_rank_counts
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.observations.validation import strip_action_mask, to_compact_observations
from battle_pairs_env.rules import Rules, require_rules


@dataclass(frozen=True)
class SeatState:
    """One seat's state as the observer sees it. Cards are strings, such as "99K"."""

    #: Its hand, or None where the observer cannot see it.
    hand: str | None
    hand_count: int
    pile_count: int
    #: Its pairs, triplets and fours, such as ("99", "KKK").
    sets: tuple[str, ...]
    #: The cards it has laid on other seats' sets.
    singles: str
    points: int
    broken_rules: int
    #: The cards it laid on the last tick.
    last_laid: str
    #: The foul it was caught at on the last tick, or None.
    caught: str | None


@dataclass(frozen=True)
class DecodedObservation:
    """One seat's observation. `seats` starts with the observer, followed by the others in order."""

    seats: tuple[SeatState, ...]
    must_play: bool
    stalled: bool
    countdown: int


def read_observation(observation: Any, rules: Rules) -> DecodedObservation:
    """Decode one observation: a dict, float32 features or compact integers."""
    rules = require_rules(rules)
    layout = get_observation_layout(rules.num_players, rules.fouls)
    row = to_compact_observations(strip_action_mask(observation), layout)
    if row.ndim != 1:
        raise ValueError(f"expected one seat's observation, but got shape {row.shape}")
    # `to_compact_observations` does not check the range of uint8 rows, so check them as ints.
    values = to_compact_observations(row.astype(int), layout).tolist()
    fields = {name: values[layout[name]] for name in layout}
    return DecodedObservation(
        seats=tuple(_decode_seat(fields, seat_offset) for seat_offset in range(rules.num_players)),
        must_play=bool(fields["must_play"][0]),
        stalled=bool(fields["stalled"][0]),
        countdown=fields.get("countdown", [0])[0],
    )


def _decode_seat(fields: dict[str, list[int]], seat_offset: int) -> SeatState:
    def get_scalar(name: str) -> int:
        return fields[f"seat_{seat_offset}.{name}"][0]

    def get_foul_field(name: str, index: int = 0) -> int:
        return fields[name][index] if name in fields else 0

    hand = None
    if seat_offset == 0 and not get_foul_field("face_down"):
        hand = format_rank_counts(fields["hand"])
    elif seat_offset > 0 and get_foul_field("eyed_seat") == seat_offset:
        hand = format_rank_counts(fields["eyed_hand"])
    laid, sets = fields[f"seat_{seat_offset}.laid"], fields[f"seat_{seat_offset}.sets"]
    groups = [(rank * count, is_set) for rank, count, is_set in zip(RANKS, laid, sets, strict=True)]
    rank_codes = get_scalar("last_rank"), get_foul_field("last_other_rank", seat_offset)
    ranks = [RANKS[code - 1] for code in rank_codes if code]
    caught = get_foul_field("caught", seat_offset)
    return SeatState(
        hand=hand,
        hand_count=get_scalar("hand_count"),
        pile_count=get_scalar("pile_count"),
        sets=tuple(cards for cards, is_set in groups if is_set),
        singles="".join(cards for cards, is_set in groups if not is_set),
        points=get_scalar("earned") - PENALTY * get_scalar("broken_rules"),
        broken_rules=get_scalar("broken_rules"),
        last_laid="".join(rank * (get_scalar("last_size") // len(ranks)) for rank in ranks),
        caught=FOULS[caught - 1] if caught else None,
    )


def format_decoded_observation(decoded: DecodedObservation, names: Sequence[str]) -> str:
    """Format a decoded observation as text. `names` has one label for each of its seats."""
    lines = []
    for name, seat in zip(names, decoded.seats, strict=True):
        hand = f"{seat.hand_count} cards" if seat.hand is None else seat.hand or "empty"
        parts = [f"hand {hand}", f"pile {seat.pile_count}", f"{seat.points} points"]
        details = {
            "sets": " ".join(seat.sets),
            "singles": " ".join(seat.singles),
            "just laid": seat.last_laid,
            "caught:": (seat.caught or "").replace("_", " "),
        }
        parts += [f"{label} {detail}" for label, detail in details.items() if detail]
        lines.append(f"{name}: {' | '.join(parts)}")
    if decoded.countdown:
        lines.append(f"Countdown: {decoded.countdown}.")
    if decoded.stalled:
        lines.append("No card was laid, so a seat that has a lay-down may not wait.")
    return "\n".join(lines)


def describe_observation(observation: Any, rules: Rules) -> str:
    """Return a text description of one seat's observation."""
    decoded = read_observation(observation, rules)
    names = ["you", *(f"seat {seat_offset} on" for seat_offset in range(1, len(decoded.seats)))]
    return format_decoded_observation(decoded, names)
