"""One game state, rendered as SVG or as a raster image."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from battle_pairs_env._util.checks import check_float
from battle_pairs_env._util.paths import PathLike, check_output_path, write_output
from battle_pairs_env.game import Game
from battle_pairs_env.render.raster import render_image
from battle_pairs_env.render.svg import render_svg
from battle_pairs_env.render.table_shapes import draw_table
from battle_pairs_env.render.table_view import TableView, make_table_view

MIN_SCALE, MAX_SCALE = 0.25, 4
#: In pixels. At this width, a picture and a row of buttons fit in a window 720 pixels high.
NOTEBOOK_WIDTH = 720


class Picture:
    """A snapshot of the table, which a notebook displays inline.

    Args:
        game: a `Game`, such as `env.game`.
        seat: the seat whose view is drawn. None shows every hand.
        names: a name for each seat.
    """

    def __init__(
        self, game: Game, seat: int | None = None, names: Sequence[str] | None = None
    ) -> None:
        self._shapes = draw_table(make_table_view(game, seat, names))

    @classmethod
    def _from_table_view(cls, table: TableView) -> Picture:
        picture = cls.__new__(cls)
        picture._shapes = draw_table(table)
        return picture

    def svg(self) -> str:
        """Return an SVG document."""
        return render_svg(self._shapes)

    _repr_svg_ = svg

    def _repr_html_(self) -> str:
        # JupyterLab does not shrink an SVG output to fit, and hides it in an untrusted notebook.
        data_uri = "data:image/svg+xml;base64," + base64.b64encode(self.svg().encode()).decode()
        return (
            f'<img src="{data_uri}" alt="A Battle Pairs table" width="{NOTEBOOK_WIDTH}" '
            'style="max-width:100%">'
        )

    def image(self, scale: float = 1) -> Image.Image:
        """Return a Pillow image of 960 by 640 pixels, times `scale`."""
        return render_image(self._shapes, check_float("scale", scale, MIN_SCALE, MAX_SCALE))

    def array(self, scale: float = 1) -> NDArray[np.uint8]:
        """Return the image as an array [height, width, 3]."""
        return np.array(self.image(scale))

    def save(self, path: PathLike, *, scale: float | None = None, overwrite: bool = False) -> Path:
        """Write an .svg file, or a .png file at `scale` (by default 2), and return its path."""
        target = check_output_path(path, (".svg", ".png"), overwrite)
        if target.suffix.lower() == ".svg":
            if scale is not None:
                raise ValueError(f"scale applies only to .png files; got path {target}")
            return write_output(target, self.svg().encode())
        self.image(2 if scale is None else scale).save(png := io.BytesIO(), "PNG", optimize=True)
        return write_output(target, png.getvalue())

    def __repr__(self) -> str:
        return "<picture of a Battle Pairs table>"
