"""`battle-pairs train`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import battle_pairs_training as training
from battle_pairs_env.cli.options import (
    RuleFlags,
    Switch,
    describe_flag,
    get_passed_flags,
    make_flags_class,
)
from battle_pairs_training import Config, read_config

TrainingFlags = make_flags_class(Config)


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs train --seconds 20 --out runs/first
      battle-pairs train --variant house --players 3 --steps 20000000 --out runs/house
      battle-pairs train --out runs/house --resume
      battle-pairs train --network my_net.py:Net --seeds 0-9 --out runs/mine
      battle-pairs train --config runs/house/config.json --entropy 0.1
    """

    out: Annotated[str | None, describe_flag("the run directory", "DIR", "new, in runs/")] = None
    resume: Annotated[Switch, describe_flag("continue the directory's run or sweep")] = False
    allow_changes: Annotated[
        Switch, describe_flag("resume although the code has changed; the run records this")
    ] = False
    config: Annotated[
        str | None, describe_flag("a TOML or JSON file of options, which flags override", "FILE")
    ] = None
    seeds: Annotated[
        str | None, describe_flag("such as 0-9: train each in DIR/seed_N, on all cores", "LIST")
    ] = None
    rules: RuleFlags = field(default_factory=RuleFlags)
    training: TrainingFlags = field(default_factory=TrainingFlags)  # type: ignore[valid-type]

    def run(self) -> None:
        from battle_pairs_training.experiments.sweep_file import find_sweep

        options = get_passed_flags(self.rules) | get_passed_flags(self.training)
        options |= {k: v for k, v in get_passed_flags(self).items() if k in ("out", "seeds")}
        if self.config is not None:
            options = read_config(self.config, **options)
        out = options.pop("out", None)
        if out is not None and not isinstance(out, str):
            raise ValueError(f"out must be the path of a directory, not {out!r:.80}")
        if not self.resume:  # rejects invalid values before the slow import of torch
            Config(**{name: options[name] for name in vars(self.training) if name in options})
        elif out and (sweep := find_sweep(Path(out).expanduser())):
            options.setdefault("seeds", sweep.seeds)
        train = training.train_seeds if "seeds" in options else training.train
        train(out or None, resume=self.resume, allow_changes=self.allow_changes, **options)
