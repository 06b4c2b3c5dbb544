"""All that a run needs to resume, in one safetensors file. Reading it needs no pickle or torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from battle_pairs_env.policies.tensor_files import Tensors, read_tensors, write_tensors

from ..saved_options import CHECKPOINT_FORMAT, Setup
from .migrations import migrate_checkpoint

#: Attributes of the learner.
COUNTERS = ("iteration", "steps", "snapshots_taken")
_STATE_KEYS = (*COUNTERS, "seconds", "history", "pool_shares", "opponent_networks")


@dataclass(frozen=True)
class Checkpoint:
    """A run's setup, networks, optimiser and pool, with its time spent and its evaluations."""

    setup: Setup
    tensors: Tensors
    state: dict[str, Any]

    def select_tensors(self, prefix: str) -> Tensors:
        """Return the tensors whose names start with `prefix`, without it."""
        items = self.tensors.items()
        return {
            name.removeprefix(prefix): array for name, array in items if name.startswith(prefix)
        }

    def save(self, path: Path) -> None:
        """Write the file atomically."""
        header = self.state | {"config": self.setup.options, "provenance": self.setup.provenance}
        rules = self.setup.rules
        write_tensors(path, "a checkpoint", CHECKPOINT_FORMAT, rules, self.tensors, **header)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote, in this release or an earlier one."""
        _, tensors, header = read_tensors(path, "a checkpoint", CHECKPOINT_FORMAT)
        try:
            setup = Setup.from_json(header)
            tensors, header = migrate_checkpoint(tensors, header, setup.options)
            return cls(setup, tensors, {name: header[name] for name in _STATE_KEYS})
        except (KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from error
