"""Rewrite the docs' tables from the code and the results: `python docs/update_tables.py [PAGE...]`.

A table stands between `<!-- generated: NAME ARGUMENT... -->` and `<!-- end -->`. NAME is a key of
`tables.TABLES`, or STUDY.FUNCTION for a function in docs/studies that returns a header and rows.
"""

import pkgutil
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from battle_pairs_env import Rules, actions, describe_action
from battle_pairs_env.observations import layout

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "studies"))
_GENERATED = re.compile(r"(<!-- generated: ([\w. ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _format_table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def _format_range(start: int, stop: int) -> str:
    return str(start) if stop == start + 1 else f"{start} to {stop - 1}"


def _format_fields(fields: tuple[layout.Field, ...]) -> str:
    block = layout.Layout(fields)
    rows = (
        [
            _format_range(block[f.name].start, block[f.name].stop),
            f"`{f.name}`",
            f.high,
            f.unit,
            f.description,
        ]
        for f in fields
    )
    return _format_table(["Offset", "Field", "Largest", "Unit", "Meaning"], rows)


def _format_sizes() -> str:
    rows = (
        [
            players,
            "on" if fouls else "off",
            layout.get_observation_layout(players, fouls).size,
            layout.get_state_layout(players, fouls).size,
            Rules(players, fouls=fouls).num_actions,
        ]
        for fouls in (False, True)
        for players in (2, 3, 4)
    )
    return _format_table(["Players", "Fouls", "Observation", "State", "Actions"], rows)


def _format_actions() -> str:
    names = ("WAIT", "SINGLE", "PAIR", "TRIPLET", "PICK_UP_EARLY", "DRAW_EXTRA", "EYE", "DOUBLE_UP")
    starts = [getattr(actions, name) for name in names]
    stops = [*starts[1:], actions.NUM_ACTIONS_WITH_FOULS]
    rows = (
        [
            _format_range(start, stop),
            f"`{name}`",
            " … ".join(describe_action(action) for action in sorted({start, stop - 1})),
            "with fouls" if start >= actions.NUM_ORDINARY_ACTIONS else "always",
        ]
        for name, start, stop in zip(names, starts, stops, strict=True)
    )
    return _format_table(["Ids", "First id", "Meaning", "In the space"], rows)


def _generate_table(name: str, *arguments: str) -> str:
    if "." in name:
        return _format_table(*pkgutil.resolve_name(name.replace(".", ":"))(*arguments))
    from tables import TABLES

    from_code = {
        "sizes": _format_sizes,
        "own": lambda: _format_fields(layout.OBSERVER_FIELDS),
        "seat": lambda: _format_fields(layout.SEAT_FIELDS),
        "fouls": lambda: _format_fields(layout.FOUL_FIELDS),
        "hidden": lambda: _format_fields(layout.HIDDEN_FIELDS),
        "actions": _format_actions,
    }
    return from_code[name]() if name in from_code else _format_table(*TABLES[name](*arguments))


def update_tables(page: str) -> str:
    """Return the page with every generated table regenerated."""
    return _GENERATED.sub(
        lambda match: f"{match[1]}\n{_generate_table(*match[2].split())}\n{match[3]}", page
    )


if __name__ == "__main__":
    for path in [*map(Path, sys.argv[1:])] or DOCS.glob("*.md"):
        path.write_text(update_tables(path.read_text("utf-8")), "utf-8")
