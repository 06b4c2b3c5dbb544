"""Card shapes. The game ignores suits, so colour and pips encode a rank's point value."""

from functools import cache

from battle_pairs_env.cards import RANK_VALUES, RANKS
from battle_pairs_env.render.shapes import Box, Group, Label, PositionedShape

#: The padding around a card within its group, for the shadow or highlight.
CARD_MARGIN = 3
FULL_CARD_WIDTH = 56
GOLD, CARD_WHITE = "#ffcf4d", "#fdfcf8"
_COLOUR_BY_VALUE = {5: "#1f2a37", 10: "#1d4f9c", 15: "#c0262d"}
_POINTS_PER_PIP = 5


def get_card_height(width: int) -> int:
    return round(1.4 * width)


def get_rank_colour(symbol: str) -> str:
    return _COLOUR_BY_VALUE[RANK_VALUES[RANKS.index(symbol)]]


def _draw_card(width: int, details: list[PositionedShape], highlighted: bool = False) -> Group:
    height, radius = get_card_height(width), width // 9
    shadow = Box(width + 2, height + 3, radius + 1, "#000000", opacity=0.34), -1, -1
    outline = (Box(width + 4, height + 4, radius + 2, GOLD), -2, -2) if highlighted else shadow
    face = Box(width, height, radius, "#fff6d6" if highlighted else CARD_WHITE), 0, 0
    parts = outline, face, *details
    shifted = tuple((shape, x + CARD_MARGIN, y + CARD_MARGIN) for shape, x, y in parts)
    return Group(width + 2 * CARD_MARGIN, height + 2 * CARD_MARGIN, shifted)


@cache
def draw_card_face(symbol: str, width: int, covered: bool, highlighted: bool) -> Group:
    """Return a face-up card. With `covered`, only the corner label is drawn."""
    value, scale = RANK_VALUES[RANKS.index(symbol)], width / FULL_CARD_WIDTH
    colour, text, centre_x = get_rank_colour(symbol), symbol.replace("T", "10"), width / 2
    corner = Label(text, round((15 - 2 * len(text)) * scale), colour, True, "middle")
    details: list[PositionedShape] = [(corner, 10 * scale, 16 * scale)]
    if not covered:
        pip_count = value // _POINTS_PER_PIP
        label = Label(text, round(28 * scale), colour, True, "middle")
        details.append((label, centre_x, 51 * scale))
        size, step = round(6 * scale), round(9 * scale)
        left = round(centre_x - (step * (pip_count - 1) + size) / 2)
        dot = Box(size, size, size / 2, colour)
        details += [(dot, left + pip * step, round(62 * scale)) for pip in range(pip_count)]
    return _draw_card(width, details, highlighted)


@cache
def draw_card_back(width: int) -> Group:
    height, red, pink = get_card_height(width), "#9e2a33", "#e9b9b4"
    details: list[PositionedShape] = [
        (Box(width - 6, height - 6, 3, red), 3, 3),
        (Box(width - 12, height - 12, 2, pink, stroke_width=1, opacity=0.6), 6, 6),
    ]
    for radius, colour in ((width // 4, pink), (width // 5, red), (width // 9, pink)):
        disc = Box(2 * radius, 2 * radius, radius, colour)
        details.append((disc, width // 2 - radius, height // 2 - radius))
    return _draw_card(width, details)
