"""Laying out a `TableView` as shapes, which both the SVG and the raster back end draw."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from battle_pairs_env.render.card_shapes import (
    CARD_MARGIN,
    CARD_WHITE,
    FULL_CARD_WIDTH,
    GOLD,
    draw_card_back,
    draw_card_face,
    get_card_height,
)
from battle_pairs_env.render.shapes import (
    Box,
    Group,
    Label,
    PositionedShape,
    measure_text_width,
    truncate_middle,
)
from battle_pairs_env.render.table_view import SeatView, TableView

WIDTH, HEIGHT = 960, 640  # multiples of 16, the macroblock size of video codecs
#: A colour-blind-safe palette.
SEAT_COLOURS = ("#56b4e9", "#f0a030", "#e59ac4", "#c5dd7a")
_TABLE_GREEN, _AREA_GREEN, _DARK = "#1e6a4d", "#195b42", "#0e3527"
_WHITE, _PALE, _RED, _PINK, _VIOLET = "#ffffff", "#b4d9c7", "#c62f35", "#ffc9c2", "#6a4bb0"

_EDGE, _GUTTER, _PADDING, _AREA_HEIGHT = 30, 12, 14, 256
_ROW_HEIGHT = get_card_height(FULL_CARD_WIDTH)
#: The offset of each of a seat's rows from the table's edge.
_NAME_ROW, _HAND_ROW, _EVENT_ROW, _LAID_ROW = 10, 44, 128, 156
#: Cards shrink to fit their row, down to this width.
_MIN_CARD_WIDTH = 20


class _Area(NamedTuple):
    """A seat's region. Its name is at the table's edge, and its sets are nearest the centre."""

    x: float
    width: float
    #: Whether the region is in the top half of the picture.
    is_top: bool
    #: The default card width, at which a dealt hand always fits.
    card_width: int

    @property
    def centre_x(self) -> float:
        return self.x + self.width / 2

    def get_cards_y(self, offset: float, card_width: int) -> float:
        """Return the top y of cards of `card_width`, centred vertically in the row at `offset`."""
        padding = (_ROW_HEIGHT - get_card_height(card_width)) // 2
        return self.get_row_y(offset, _ROW_HEIGHT) + padding

    def get_row_y(self, offset: float, height: float) -> float:
        """Return the top y of a row of `height` that starts `offset` from the table's edge."""
        return _EDGE + offset if self.is_top else HEIGHT - _EDGE - offset - height


@cache
def _get_areas(num_players: int) -> tuple[_Area, ...]:
    """Return the seats' regions, clockwise from the observer's at the bottom."""
    full_width = WIDTH - 2 * _EDGE
    half_width = (full_width - _GUTTER) / 2
    right = _EDGE + half_width + _GUTTER
    card_width = 40 if num_players == 3 else 44
    bottom = _Area(_EDGE, full_width, False, FULL_CARD_WIDTH)
    top = (_Area(_EDGE, half_width, True, card_width), _Area(right, half_width, True, card_width))
    return {
        2: (bottom, bottom._replace(is_top=True)),
        3: (bottom, *top),
        4: (top[0]._replace(is_top=False), *top, top[1]._replace(is_top=False)),
    }[num_players]


@cache
def _draw_background(num_players: int) -> Group:
    borders = ((0, 14, "#3b2617"), (2, 12, "#6b4528"), (13, 30, "#3b2617"))
    parts: list[PositionedShape] = [
        (Box(WIDTH - 2 * inset, HEIGHT - 2 * inset, radius, colour), inset, inset)
        for inset, radius, colour in (*borders, (15, 28, "#17553d"), (19, 25, _TABLE_GREEN))
    ]
    parts += [
        (Box(area.width, _AREA_HEIGHT, 16, _AREA_GREEN), area.x, area.get_row_y(0, _AREA_HEIGHT))
        for area in _get_areas(num_players)
    ]
    return Group(WIDTH, HEIGHT, tuple(parts))


def draw_table(table: TableView) -> Group:
    """Return all shapes of the picture. The first part is the background."""
    parts: list[PositionedShape] = [(_draw_background(len(table.seats)), 0, 0)]
    parts += _draw_banner(table)
    for view, area in zip(table.seats, _get_areas(len(table.seats)), strict=True):
        if view.won:
            frame = Box(area.width, _AREA_HEIGHT, 16, GOLD, stroke_width=2)
            parts.append((frame, area.x, area.get_row_y(0, _AREA_HEIGHT)))
        inner = area._replace(x=area.x + _PADDING, width=area.width - 2 * _PADDING)
        for draw_row in (_draw_header, _draw_hand, _draw_pile, _draw_last_event, _draw_laid_cards):
            parts += draw_row(view, inner)
    return Group(WIDTH, HEIGHT, tuple(parts))


def _draw_banner(table: TableView) -> Iterator[PositionedShape]:
    x, y = WIDTH / 2, HEIGHT / 2
    view_label = "every hand" if table.seat is None else f"seat {table.seat}'s view"
    yield Label(f"tick {table.ticks}", 14, _PALE), _EDGE + _PADDING, y + 5
    yield Label(view_label, 14, _PALE, anchor="end"), WIDTH - _EDGE - _PADDING, y + 5
    heading, status = table.banner
    if heading:
        colour = GOLD if any(view.won for view in table.seats) else _PINK if table.ending else _PALE
        yield Label(truncate_middle(heading, 640, 19, True), 19, colour, True, "middle"), x, y - 3
        yield Label(truncate_middle(status, 860, 13), 13, _WHITE, anchor="middle"), x, y + 19
    elif status:
        yield Label(status, 15, _WHITE, bool(table.countdown), "middle"), x, y + 5
    else:
        yield Label("B A T T L E \xa0♦\xa0 P A I R S", 17, "#4b9576", True, "middle"), x, y + 6


def _draw_header(view: SeatView, area: _Area) -> Iterator[PositionedShape]:
    y, right = area.get_row_y(_NAME_ROW, 28), area.x + area.width
    yield Box(28, 28, 14, SEAT_COLOURS[view.seat]), area.x, y
    yield Label(str(view.seat), 15, _DARK, True, "middle"), area.x + 14, y + 19.5
    background, foreground = (GOLD, _DARK) if view.won else (_DARK, _WHITE)
    points = view.points_text
    width = measure_text_width(points, 14, True) + 24
    yield Box(width, 28, 14, background), right - width, y
    yield Label(points, 14, foreground, True, "middle"), right - width / 2, y + 19
    right -= width + 10
    if notes := ", ".join(view.notes):
        yield Label(notes, 12, _PINK, anchor="end"), right, y + 18.5
        right -= measure_text_width(notes, 12) + 10
    name = truncate_middle(view.name, right - area.x - 38, 16, True)
    yield Label(name, 16, _WHITE, True), area.x + 38, y + 20


def _draw_cards(
    groups: Sequence[str], last_laid: str, area: _Area, max_width: float, row_offset: int
) -> tuple[list[PositionedShape], list[tuple[float, float]]]:
    """Return face-up cards at the largest size that fits, and each group's (left, right) x.

    Only cards of one rank overlap, so that sets stay distinguishable in a full row.
    """
    runs = [(group, list(run)) for group, cards in enumerate(groups) for _, run in groupby(cards)]
    cards = [(group, run[0], len(run) - 1 - i) for group, run in runs for i in range(len(run))]
    for card_width in range(area.card_width, _MIN_CARD_WIDTH - 1, -2):
        steps = [
            round(card_width * (0.35 if cover_count else 1.1 if group == next_group else 1.5))
            for (group, _, cover_count), (next_group, _, _) in pairwise(cards)
        ]
        if sum(steps) + card_width <= max_width:
            break
    left = _get_row_x(sum(steps) + card_width, area, max_width)
    starts = list(accumulate(steps, initial=left))
    y = area.get_cards_y(row_offset, card_width) - CARD_MARGIN
    shapes: list[PositionedShape] = []
    for (_, symbol, cover_count), x in zip(cards, starts, strict=True):
        is_new = cover_count < last_laid.count(symbol)
        card = draw_card_face(symbol, card_width, cover_count > 0, is_new)
        shapes.append((card, x - CARD_MARGIN, y))
    index_ranges = pairwise(accumulate(map(len, groups), initial=0))
    return shapes, [(starts[start], starts[stop - 1] + card_width) for start, stop in index_ranges]


def _get_row_x(width: float, area: _Area, max_width: float) -> int:
    """Return a row's left x: centred, or shifted left to end within `max_width`."""
    return round(min(area.centre_x - width / 2, area.x + max_width - width))


def _draw_hand(view: SeatView, area: _Area) -> Iterator[PositionedShape]:
    state, card_width = view.state, area.card_width
    max_width, y = area.width - card_width - 20, area.get_cards_y(_HAND_ROW, card_width)
    if state.hand:
        yield from _draw_cards([state.hand], "", area, max_width, _HAND_ROW)[0]
    elif state.hand_count:
        step = int(min(0.8 * card_width, (max_width - card_width) / max(1, state.hand_count - 1)))
        left = _get_row_x(step * (state.hand_count - 1) + card_width, area, max_width)
        for i in range(state.hand_count):
            yield draw_card_back(card_width), left + i * step - CARD_MARGIN, y - CARD_MARGIN
    else:
        yield Label("out", 20, _PALE, True, "middle"), area.centre_x, y + 0.8 * card_width


def _draw_pile(view: SeatView, area: _Area) -> Iterator[PositionedShape]:
    count, card_width = view.state.pile_count, area.card_width
    height = get_card_height(card_width)
    x, y = area.x + area.width - card_width, area.get_cards_y(_HAND_ROW, card_width)
    if count:
        for _ in range(min(3, (count + 2) // 3)):
            x -= 2
            yield draw_card_back(card_width), x - CARD_MARGIN, y - CARD_MARGIN
        yield Box(30, 36, 5, CARD_WHITE), x + card_width / 2 - 15, y + height // 2 - 18
    else:
        yield Box(card_width, height, 5, _PALE, stroke_width=1, opacity=0.4), x, y
    foreground, x, y = _DARK if count else _PALE, x + card_width / 2, y + height // 2
    yield Label(str(count), 15, foreground, True, "middle"), x, y
    yield Label("pile", 11, foreground, anchor="middle"), x, y + 12


def get_event_colours(view: SeatView) -> tuple[str, str]:
    """Return the background and the text colour of a seat's last event."""
    if view.state.caught:
        return _RED, _WHITE
    return (_VIOLET, _WHITE) if view.uncaught_foul else (GOLD, _DARK)


def _draw_last_event(view: SeatView, area: _Area) -> Iterator[PositionedShape]:
    y = area.get_row_y(_EVENT_ROW, 21)
    yield Box(area.width, 1, 0, _PALE, opacity=0.2), area.x, y + 10
    if view.last_event:
        background, foreground = get_event_colours(view)
        half_width = measure_text_width(view.last_event, 12, True) // 2 + 11
        yield Box(2 * half_width, 21, 10, background), area.centre_x - half_width, y
        yield Label(view.last_event, 12, foreground, True, "middle"), area.centre_x, y + 15


def _draw_laid_cards(view: SeatView, area: _Area) -> Iterator[PositionedShape]:
    state = view.state
    cards_by_caption = {"sets": "".join(state.sets), "singles": state.singles}
    if groups := {caption: cards for caption, cards in cards_by_caption.items() if cards}:
        texts = list(groups.values())
        cards, spans = _draw_cards(texts, state.last_laid, area, area.width, _LAID_ROW)
        yield from cards
        offset = _LAID_ROW + (_ROW_HEIGHT + get_card_height(area.card_width)) // 2 + 4
        y = area.get_row_y(offset, 13) + 10
        for caption, (left, right) in zip(groups, spans, strict=True):
            yield Label(caption, 11, _PALE, anchor="middle"), (left + right) / 2, y
