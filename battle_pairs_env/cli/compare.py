"""`battle-pairs compare`."""

from dataclasses import dataclass
from typing import Annotated

from tyro.conf import Positional

from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env._util.paths import check_output_path, write_output
from battle_pairs_env.cli.options import Overwrite, describe_flag, reject_flags_unless
from battle_pairs_env.cli.reporting import PICTURE_SUFFIXES, encode_csv, encode_figure, print_blocks
from battle_pairs_env.cli.suite import TABLE_CAPTION

_METHODS_HELP = "files from suite --out, or baselines such as mmd and ppo:open"


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs compare mine.json ppo mmd --latex table.tex --csv table.csv --curves curves.pdf
      battle-pairs compare ppo:open ppo:generic --picture profiles.png

    A figure is a .png, .svg or .pdf file.
    """

    methods: Annotated[Positional[tuple[str, ...]], describe_flag(_METHODS_HELP, "METHOD ...")]
    latex: Annotated[str | None, describe_flag("write the table as booktabs .tex", "FILE")] = None
    csv: Annotated[str | None, describe_flag("write scores and raw measures", "FILE")] = None
    curves: Annotated[str | None, describe_flag("draw the learning curves", "FILE")] = None
    picture: Annotated[str | None, describe_flag("draw the scores as bars", "FILE")] = None
    overwrite: Overwrite = False

    def run(self) -> None:
        from battle_pairs_env.evaluation.suite import compare_results

        suffixes = [".tex"], [".csv"], PICTURE_SUFFIXES, PICTURE_SUFFIXES
        latex, csv, curves, picture = paths = [
            None if path is None else check_output_path(path, allowed, self.overwrite).resolve()
            for path, allowed in zip(
                (self.latex, self.csv, self.curves, self.picture), suffixes, strict=True
            )
        ]
        reject_flags_unless(any(paths), "a file to write", overwrite=self.overwrite)
        if curves and curves == picture:
            raise ValueError(f"--curves and --picture are both {curves}")
        comparison = compare_results(*self.methods)
        summaries = comparison.summaries
        problems = [f"{label}: {line}" for label in summaries for line in summaries[label].problems]
        print_blocks([comparison.make_table(), TABLE_CAPTION, *map(sanitize_name, problems)])
        if latex:
            write_output(latex, comparison.format_latex().encode())
        if csv:
            records = comparison.list_records()
            write_output(csv, encode_csv(records[0], map(dict.values, records)))
        if curves:
            write_output(curves, encode_figure(comparison.draw_curves(), curves))
        if picture:
            from battle_pairs_env.evaluation.suite.figures import draw_profiles

            figure = draw_profiles(summaries, comparison.tasks)
            write_output(picture, encode_figure(figure, picture))
