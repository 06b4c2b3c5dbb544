"""`battle-pairs plot`."""

from dataclasses import dataclass
from typing import Annotated

from tyro.conf import Positional

from battle_pairs_env._util.paths import check_output_path, write_output
from battle_pairs_env.cli.options import Overwrite, describe_flag
from battle_pairs_env.cli.reporting import PICTURE_SUFFIXES, encode_csv, encode_figure
from battle_pairs_training import load_curves, plot_curves


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs plot runs/gru runs/mlp --out curves.png
      battle-pairs plot runs --opponent random --csv curves.csv
    """

    runs: Annotated[
        Positional[tuple[str, ...]],
        describe_flag("run directories, or directories that contain runs", "RUN ...", "runs"),
    ] = ("runs",)
    out: Annotated[str, describe_flag(".png, .svg or .pdf", "FILE", "curves.png")] = "curves.png"
    opponent: Annotated[
        str, describe_flag("random, greedy, careful, patient or itself", "NAME", "patient")
    ] = "patient"
    csv: Annotated[str | None, describe_flag("also write all the curves as a table", "FILE")] = None
    overwrite: Overwrite = False

    def run(self) -> None:
        picture_path = check_output_path(self.out, PICTURE_SUFFIXES, self.overwrite)
        csv_path = self.csv is not None and check_output_path(self.csv, [".csv"], self.overwrite)
        rows = load_curves(*self.runs)
        figure = plot_curves(rows, self.opponent)
        written = [write_output(picture_path, encode_figure(figure, picture_path))]
        if csv_path:
            content = encode_csv(rows[0], (row.values() for row in rows))
            written.append(write_output(csv_path, content))
        print(f"Wrote {' and '.join(map(str, written))}.")
