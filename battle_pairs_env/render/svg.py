"""Serialising shapes as SVG."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from html import escape

from battle_pairs_env.render.shapes import Box, Group, Label, PositionedShape, Shape

_FONT_FAMILY = "'DejaVu Sans',Verdana,Arial,sans-serif"


def render_svg(picture: Group) -> str:
    """Return an SVG document, with a definition for each group that `picture` uses."""
    groups = dict.fromkeys(shape for shape, _, _ in picture.parts if isinstance(shape, Group))
    definitions = "".join(_define_group(group)[1] for group in groups)
    width, height = picture.width, picture.height
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" style="max-width:100%;height:auto" font-family="{_FONT_FAMILY}" '
        f'role="img"><defs>{definitions}</defs>{_format_shapes(picture.parts)}</svg>'
    )


@lru_cache(maxsize=256)
def _define_group(group: Group) -> tuple[str, str]:
    """Return a group's id and its `<g>` element."""
    # A content hash as the id cannot collide when several pictures share a page.
    content = _format_shapes(group.parts)
    group_id = "g" + hashlib.sha256(content.encode()).hexdigest()[:6]
    return group_id, f'<g id="{group_id}">{content}</g>'


def _format_shapes(parts: Iterable[PositionedShape]) -> str:
    return "".join(_format_shape(shape, round(x, 1), round(y, 1)) for shape, x, y in parts)


def _format_shape(shape: Shape, x: float, y: float) -> str:
    match shape:
        case Group():
            return f'<use href="#{_define_group(shape)[0]}" x="{x:g}" y="{y:g}"/>'
        case Label(text, size, colour, bold, anchor):
            style = ' font-weight="bold"' * bold + f' text-anchor="{anchor}"' * (anchor != "start")
            attributes = f'x="{x:g}" y="{y:g}" font-size="{size}"'
            return f'<text {attributes} fill="{colour}"{style}>{escape(text)}</text>'
        case Box(width, height, radius, colour, stroke, opacity):
            stroke_paint = f'fill="none" stroke="{colour}" stroke-width="{stroke:g}"'
            paint = stroke_paint if stroke else f'fill="{colour}"'
            paint += f' opacity="{opacity:g}"' * (opacity < 1)
            return (
                f'<rect x="{x + stroke / 2:g}" y="{y + stroke / 2:g}" width="{width - stroke:g}" '
                f'height="{height - stroke:g}" rx="{radius - stroke / 2:g}" {paint}/>'
            )
