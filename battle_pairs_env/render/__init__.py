"""Rendering the table as SVG, raster images and HTML."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from battle_pairs_env.render.picture import Picture as Picture

# `Picture` needs Pillow and Matplotlib, which are slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"picture": ["Picture"]})
