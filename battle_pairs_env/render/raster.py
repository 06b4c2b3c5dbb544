"""Rasterising shapes. Each is drawn once, supersampled for antialiasing, and cached."""

from functools import lru_cache
from math import ceil

from PIL import Image, ImageDraw

from battle_pairs_env.render.shapes import Box, Group, Label, Shape, load_font

_SUPERSAMPLING = 4


def render_image(picture: Group, scale: float) -> Image.Image:
    """Return an RGB image, `scale` pixels per unit. The first part is the background."""
    image = _draw_background(picture.parts[0][0], scale).copy()
    for shape, x, y in picture.parts[1:]:
        sprite, left, top = _get_cached_sprite(shape, scale)
        image.paste(sprite, (round(x * scale) + left, round(y * scale) + top), sprite)
    return image


@lru_cache(maxsize=4)
def _draw_background(shape: Shape, scale: float) -> Image.Image:
    sprite = _draw_sprite(shape, scale)[0]
    return Image.alpha_composite(Image.new("RGBA", sprite.size, "white"), sprite).convert("RGB")


def _draw_sprite(shape: Shape, scale: float) -> tuple[Image.Image, int, int]:
    """Return an RGBA image of `shape`, and its top left corner's offset from the shape's origin."""
    if isinstance(shape, Group):
        image = Image.new("RGBA", (round(shape.width * scale), round(shape.height * scale)))
        for part, x, y in shape.parts:
            sprite, left, top = _draw_sprite(part, scale)
            image.alpha_composite(sprite, (round(x * scale) + left, round(y * scale) + top))
        return image, 0, 0
    if isinstance(shape, Label):
        mask, left, top = _draw_text_mask(shape, scale)
    else:
        mask, left, top = _draw_box_mask(shape, scale), 0, 0
    image = Image.new("RGBA", mask.size, shape.colour)
    image.putalpha(mask)
    return image, left, top


_get_cached_sprite = lru_cache(maxsize=1024)(_draw_sprite)


def _draw_box_mask(box: Box, scale: float) -> Image.Image:
    width, height = box.width * scale, box.height * scale
    factor = _SUPERSAMPLING if width * height < 1e6 else 2
    mask = Image.new("L", (ceil(width) * factor, ceil(height) * factor))
    alpha, bounds = round(255 * box.opacity), (0, 0, width * factor - 1, height * factor - 1)
    fill, radius = None if box.stroke_width else alpha, box.radius * scale * factor
    stroke_width = max(1, round(box.stroke_width * scale * factor))
    ImageDraw.Draw(mask).rounded_rectangle(bounds, radius, fill, alpha, stroke_width)
    return mask.reduce(factor)


def _draw_text_mask(label: Label, scale: float) -> tuple[Image.Image, int, int]:
    font = load_font(label.size * scale * _SUPERSAMPLING, label.bold)
    anchor = {"start": "ls", "middle": "ms", "end": "rs"}[label.anchor]
    bounds = font.getbbox(label.text, anchor=anchor)
    left, top, right, bottom = (int(edge // _SUPERSAMPLING) for edge in bounds)
    size = (right - left + 1) * _SUPERSAMPLING, (bottom - top + 1) * _SUPERSAMPLING
    mask = Image.new("L", size)
    origin = (-left * _SUPERSAMPLING, -top * _SUPERSAMPLING)
    ImageDraw.Draw(mask).text(origin, label.text, 255, font, anchor)
    return mask.reduce(_SUPERSAMPLING), left, top
