"""A `TableView` as HTML, for screens too small for the SVG. `viewer.html` has its CSS."""

from html import escape

from battle_pairs_env.render.card_shapes import GOLD, get_rank_colour
from battle_pairs_env.render.table_shapes import SEAT_COLOURS, get_event_colours
from battle_pairs_env.render.table_view import SeatView, TableView, format_cards


def render_html(table: TableView) -> str:
    """Return a header with the game's status, followed by a panel for each seat."""
    heading, status = map(escape, table.banner)
    header = _make_tag("header", f"{_make_tag('b', heading or 'Battle Pairs')} {status}")
    seats = _make_tag("div", "".join(map(_render_seat, table.seats)), id="players")
    return _make_tag("div", header + seats, id="compact")


def _render_seat(view: SeatView) -> str:
    state = view.state
    counts = f"{state.hand_count} in hand, {state.pile_count} in pile"
    rows = [
        _make_tag("h3", escape(f"{view.seat}: {view.name}")),
        _make_tag("div", ", ".join([_make_tag("b", view.points_text), *view.notes])),
        _make_tag("div", counts if state.hand_count else "out"),
        _render_cards("", state.hand or ""),
        _render_cards("sets", "".join(state.sets), state.last_laid),
        _render_cards("singles", state.singles, state.last_laid),
    ]
    if view.last_event:
        style = "background:{};color:{}".format(*get_event_colours(view))
        rows.append(_make_tag("mark", view.last_event, style=style))
    style = f"border-color:{SEAT_COLOURS[view.seat]}" + f";outline:solid {GOLD}" * view.won
    return _make_tag("article", "".join(rows), style=style)


def _render_cards(caption: str, cards: str, last_laid: str = "") -> str:
    faces = []
    for index, symbol in enumerate(cards):
        is_new = cards.count(symbol, index) <= last_laid.count(symbol)
        style = f"color:{get_rank_colour(symbol)}" + f";background:{GOLD}" * is_new
        faces.append(_make_tag("i", format_cards(symbol), style=style))
    return _make_tag("div", f"{caption} {''.join(faces)}") if cards else ""


def _make_tag(name: str, html: str, **attributes: str) -> str:
    attribute_text = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{attribute_text}>{html}</{name}>"
