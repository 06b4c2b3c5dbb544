"""Names of seats and agents, sanitized for display."""

from collections.abc import Iterable, Sequence
from itertools import count

MAX_NAME_LENGTH = 200


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character with a space: terminals execute some, SVG forbids some."""
    return "".join(character if character.isprintable() else " " for character in text)


def sanitize_name(name: str) -> str:
    """Return the last `MAX_NAME_LENGTH` characters of `name`, without unprintable ones."""
    return replace_unprintable(name[-MAX_NAME_LENGTH:])


def make_seat_names(names: Sequence[str] | None, num_players: int) -> tuple[str, ...]:
    """Return one printable name per seat. None gives "player_0" and so on."""
    if names is None:
        return tuple(f"player_{seat}" for seat in range(num_players))
    is_valid = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not is_valid or len(names) != num_players:
        raise ValueError(f"names must list {num_players} strings, one per seat, not {names!r:.80}")
    return tuple(map(sanitize_name, names))


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Append a number to each duplicate name, as in "patient (2)"."""
    unique: list[str] = []
    for name in names:
        candidates = (f"{name} ({number})" if number > 1 else name for number in count(1))
        unique.append(next(candidate for candidate in candidates if candidate not in unique))
    return unique
