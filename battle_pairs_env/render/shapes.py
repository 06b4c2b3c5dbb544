"""Drawing primitives and text metrics, shared by the `svg.py` and `raster.py` back ends."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import matplotlib
from matplotlib.ft2font import FT2Font
from PIL import ImageFont

#: A browser uses a fallback font for glyphs that DejaVu Sans lacks. CJK glyphs are 1 em wide,
#: and emoji up to this many em.
_FALLBACK_WIDTH = 1.3


class Box(NamedTuple):
    """A rounded rectangle, positioned by its top left corner. `stroke_width > 0` outlines it."""

    width: float
    height: float
    radius: float
    colour: str
    stroke_width: float = 0
    opacity: float = 1


class Label(NamedTuple):
    """A line of text, positioned by its baseline."""

    text: str
    size: int
    colour: str
    bold: bool = False
    anchor: Literal["start", "middle", "end"] = "start"


@dataclass(frozen=True, eq=False)
class Group:
    """A reusable set of shapes, such as a card. Back ends draw a group once and cache it."""

    width: int
    height: int
    parts: tuple[PositionedShape, ...]


Shape = Box | Label | Group
PositionedShape = tuple[Shape, float, float]


@cache
def load_font(size: float, bold: bool) -> ImageFont.FreeTypeFont:
    """Load DejaVu Sans from Matplotlib's data, so that no system font is needed."""
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", name)
    return ImageFont.truetype(str(path), size, layout_engine=ImageFont.Layout.BASIC)


@cache
def _get_code_points(bold: bool) -> frozenset[int]:
    return frozenset(FT2Font(str(load_font(100, bold).path)).get_charmap())


@lru_cache(maxsize=4096)
def measure_text_width(text: str, size: int, bold: bool = False) -> int:
    """Return an upper bound on the width. Measured at size 100, as hinting distorts small text."""
    supported = "".join(char for char in text if ord(char) in _get_code_points(bold))
    fallback_width = _FALLBACK_WIDTH * (len(text) - len(supported))
    return round((load_font(100, bold).getlength(supported) / 100 + fallback_width) * size)


def truncate_middle(text: str, max_width: float, size: int, bold: bool = False) -> str:
    """Elide the middle of `text` to fit `max_width`: run directories differ at either end."""
    truncated, end_length = text, min(len(text) // 2, int(max_width / size) * 2)
    while end_length and measure_text_width(truncated, size, bold) > max_width:
        truncated, end_length = f"{text[:end_length]}…{text[-end_length:]}", end_length - 1
    return truncated
