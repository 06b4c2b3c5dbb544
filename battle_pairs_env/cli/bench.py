"""`battle-pairs bench`."""

import importlib
import json
from dataclasses import asdict, dataclass
from typing import Annotated

from rich.table import Column, Table
from tyro.conf import Positional

from battle_pairs_env._util.checks import check_choice, check_float
from battle_pairs_env._util.console import PlainConsole
from battle_pairs_env.bench.timing import Row
from battle_pairs_env.cli.options import Switch, describe_flag, reject_flags_unless

_ENVIRONMENT, _TRAINING = "battle_pairs_env.bench", "battle_pairs_training.bench"
#: Each section is the function `measure_NAME` of that module.
_HEADLINE = {
    **dict.fromkeys(
        ("batch", "single", "sb3", "threads", "startup", "memory"), f"{_ENVIRONMENT}.headline"
    ),
    **dict.fromkeys(("train", "sb3_train"), f"{_TRAINING}.speed"),
}
_SECTIONS = {
    **_HEADLINE,
    "jax": f"{_ENVIRONMENT}.headline",
    "interfaces": f"{_ENVIRONMENT}.interfaces",
    "train_variants": f"{_TRAINING}.speed",
    **dict.fromkeys(("commands", "time_to_strength", "busy"), f"{_TRAINING}.commands"),
    "features": f"{_TRAINING}.features",
    "gpu": f"{_TRAINING}.gpu",
}
#: The sections that do not run in timed rounds.
_UNTIMED = {"startup", "memory", "train", "sb3_train", "commands", "time_to_strength", "busy"}


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs bench                       the headline figures, in about two minutes
      battle-pairs bench batch single          only these sections
      battle-pairs bench features --json       each kind of agent, as JSON

    The baseline environments come with the [bench] extra. Keep the machine otherwise idle.
    """

    sections: Annotated[
        Positional[tuple[str, ...]],
        describe_flag(
            f"any of {', '.join(_SECTIONS)}", "SECTION ...", f"the first {len(_HEADLINE)}"
        ),
    ] = ()
    window: Annotated[float | None, describe_flag("seconds in each timed round", "X", "0.2")] = None
    json: Annotated[Switch, describe_flag("print JSON in place of tables")] = False

    def run(self) -> None:
        names = [check_choice("a section", name, _SECTIONS) for name in self.sections or _HEADLINE]
        reject_flags_unless(set(names) - _UNTIMED, "a section that has rounds", window=self.window)
        window = check_float("--window", 0.2 if self.window is None else self.window, 0.001, 60)
        console, results = PlainConsole(quiet=self.json), {}
        for name in names:
            title = name
            try:
                section = getattr(importlib.import_module(_SECTIONS[name]), f"measure_{name}")
                title = f"{name}: {section.__doc__}"
                rows = list(section() if name in _UNTIMED else section(window))
            except ModuleNotFoundError as error:
                rows = [Row(name, None, note=f"not run: {error}")]
            results[name] = [asdict(row) for row in rows]
            table = Table("", Column(justify="right"), "", "", box=None, show_header=False)
            for row in rows:
                table.add_row(row.what, _format_value(row.value), row.unit, row.note)
            console.print(title, style="bold")
            console.print(table, "")
        if self.json:
            print(json.dumps(results, indent=1))


def _format_value(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
