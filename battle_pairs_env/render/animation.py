"""Encoding pictures as a looping GIF."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from battle_pairs_env.render.picture import Picture

_UNCHANGED = 255  # the transparent palette index, for pixels that match the previous frame


def encode_gif(pictures: Sequence[Picture], scale: float, durations_ms: list[int]) -> bytes:
    """Encode with one palette, so colours do not flicker and a frame stores only what changed."""
    sample = np.concatenate([picture.array(scale)[::8, ::2].copy() for picture in pictures])
    palette = Image.fromarray(sample).quantize(_UNCHANGED, Image.Quantize.MAXCOVERAGE)
    palette_bytes = bytes(palette.getpalette() or ()).ljust(3 * 256, b"\0")
    frames, previous = [], None
    for picture in pictures:
        image = picture.image(scale).quantize(palette=palette, dither=Image.Dither.NONE)
        pixels = np.asarray(image)
        # Pillow's `optimize=True` computes the same delta, but in a per-pixel loop.
        delta = pixels if previous is None else np.where(pixels == previous, _UNCHANGED, pixels)
        frames.append(Image.fromarray(delta))
        frames[-1].putpalette(palette_bytes)
        previous = pixels
    frames[0].save(
        gif := io.BytesIO(),
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=durations_ms if frames[1:] else durations_ms[0],
        loop=0,
        disposal=1,
        transparency=_UNCHANGED,
        optimize=False,
    )
    return gif.getvalue()
