"""Output formats of the evaluation commands: tables, JSON and CSV."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from rich import box
from rich.table import Column, Table

from battle_pairs_env._util.console import PlainConsole
from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env._util.paths import check_output_path, write_output
from battle_pairs_env.cli.options import Overwrite, Switch, describe_flag, reject_flags_unless
from battle_pairs_env.rules import RULES_VERSION, VARIANTS, Rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from battle_pairs_env.evaluation import Estimate

#: Incremented when a JSON key or CSV column changes its meaning.
RESULTS_FORMAT = 1
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class CsvRow(NamedTuple):
    """One row of a CSV file. An exact value has no `games`, and `low` and `high` equal it."""

    agent: str
    opponent: str
    measure: str
    mean: float
    low: float
    high: float
    games: int | None


def make_csv_row(
    agent: str, opponent: str, measure: str, value: Estimate | float, games: int | None = None
) -> CsvRow:
    if isinstance(value, int | float):
        return CsvRow(agent, opponent, measure, value, value, value, games)
    return CsvRow(agent, opponent, measure, value.mean, value.low, value.high, games)


@dataclass(kw_only=True)
class Reporter:
    """Output options."""

    json: Annotated[Switch, describe_flag("print JSON instead of tables")] = False
    csv: Annotated[str | None, describe_flag("also write every value as .csv", "FILE")] = None
    overwrite: Overwrite = False

    def check_paths(self, other_file: str | None = None, suffixes: Sequence[str] = ()) -> None:
        """Reject a path that cannot be written. Call this before the computation."""
        reject_flags_unless(self.csv or other_file, "a file to write", overwrite=self.overwrite)
        for path, allowed in ((self.csv, (".csv",)), (other_file, suffixes)):
            if path is not None:
                check_output_path(path, allowed, self.overwrite)

    def write(self, path: str, content: bytes) -> None:
        """Write to `path`, checking it again because another process may have created it."""
        write_output(check_output_path(path, (Path(path).suffix.lower(),), self.overwrite), content)

    def report(
        self, rules: Rules, document: dict[str, Any], rows: Iterable[CsvRow], *blocks: Table | str
    ) -> None:
        """Print `document` as JSON or else the `blocks`, and then write `rows` as CSV."""
        versions = {"format_version": RESULTS_FORMAT, "rules_version": RULES_VERSION}
        if self.json:
            content = versions | {"rules": rules} | document
            print(json.dumps(content, indent=2, default=asdict, allow_nan=False))
        else:
            print_blocks([f"Rules: {_describe_rules(rules)}", *blocks])
        if self.csv:
            context = asdict(rules) | versions
            records = ((*row, *context.values()) for row in rows)
            self.write(self.csv, encode_csv([*CsvRow._fields, *context], records))


def show_spinner(message: str) -> AbstractContextManager[Any]:
    """Show a spinner on stderr, if it is a terminal."""
    return PlainConsole(stderr=True).status(message)


def make_table(name_header: str, *numeric_headers: str) -> Table:
    columns = (Column(header, justify="right") for header in numeric_headers)
    return Table(name_header, *columns, box=box.SIMPLE_HEAD, pad_edge=False)


def print_blocks(blocks: Iterable[Table | str]) -> None:
    """Print `blocks`, without truncating any value to the terminal's width."""
    console = PlainConsole(width=10_000)
    for block in blocks:
        console.print(block)


def _describe_rules(rules: Rules) -> str:
    for variant in VARIANTS:
        if asdict(Rules(num_players=rules.num_players)) | VARIANTS[variant] == asdict(rules):
            return f"{variant}, {rules.num_players} players"
    return ", ".join(f"{name}={value}" for name, value in asdict(rules).items())


def encode_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Return a CSV file in which no string can be evaluated as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows(map(_escape_cell, row) for row in rows)
    return text.getvalue().encode()


def encode_figure(figure: Figure, path: str | Path) -> bytes:
    """Return a Matplotlib figure in the format that the path's suffix names."""
    from matplotlib import rc_context

    with rc_context({"pdf.fonttype": 42}):  # publishers reject the default of Type 3 fonts
        figure.savefig(content := io.BytesIO(), format=Path(path).suffix[1:].lower(), dpi=150)
    return content.getvalue()


def _escape_cell(cell: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    if not isinstance(cell, str):
        return cell
    text = sanitize_name(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
