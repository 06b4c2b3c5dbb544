"""`sweep.json`: the setup, seeds and failures of a sweep, saved before any seed starts."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from battle_pairs_env.internal import check_int, parse_json
from battle_pairs_env.policies.weights import CHECKPOINT_FILE

from ..run.checkpoints import Checkpoint
from ..run.directory import write_json
from ..saved_options import Setup

SWEEP_FILE = "sweep.json"
SEED_DIRECTORY = re.compile(r"seed_\d+")


@dataclass
class Sweep:
    """The content of a sweep's file."""

    setup: Setup
    seeds: list[int]
    #: By seed, the `error` and `traceback` of its last attempt.
    failures: dict[str, dict[str, str]] = field(default_factory=dict)

    def save(self, directory: Path) -> None:
        content = self.setup.to_json() | {"seeds": self.seeds, "failures": self.failures}
        write_json(directory / SWEEP_FILE, content)


def load_sweep(directory: Path) -> Sweep | None:
    """Read the directory's sweep file, if it has one."""
    if not (path := directory / SWEEP_FILE).exists():
        return None
    try:
        content = parse_json(path.read_bytes())
        seeds = [check_int("a seed", seed, 0) for seed in content["seeds"]]
        return Sweep(Setup.from_json(content), seeds, dict(content["failures"]))
    except KeyError as error:
        raise ValueError(f"cannot read {path}: it lacks {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def find_sweep(directory: Path) -> Sweep | None:
    """Return the directory's sweep. One of release 0.1 has only its runs' checkpoints."""
    sweep, seeds = load_sweep(directory), list_started_seeds(directory)
    if seeds and not sweep:
        return Sweep(Checkpoint.load(directory / f"seed_{seeds[0]}" / CHECKPOINT_FILE).setup, seeds)
    return sweep


def list_started_seeds(directory: Path) -> list[int]:
    """Return the seeds that have a checkpoint."""
    names = (path.parent.name for path in directory.glob(f"*/{CHECKPOINT_FILE}"))
    return sorted(
        int(name.removeprefix("seed_")) for name in filter(SEED_DIRECTORY.fullmatch, names)
    )
