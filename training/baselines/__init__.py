"""The suite's baselines. Each module has a training function `train`, and its `SEARCH_SPACE`."""

import importlib
import json
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from battle_pairs_env import Rules
from battle_pairs_env.cards import DECK_SIZE
from battle_pairs_env.internal import limit_threads

#: Each baseline, with the tasks that it is for. None is all of them.
BASELINES: dict[str, tuple[str, ...] | None] = {
    "ppo": None,
    "mmd": None,
    "nashpg": None,
    "rnad": None,
    "escher": None,
    "psro": None,
    "nfsp": None,
    "sb3_maskable_ppo": None,
    "annealed_entropy": ("mini_house", "small_house"),
    "curriculum_ppo": ("mini_house", "house"),
    "lagrangian_ppo": ("fouls",),
    "central_critic": ("together",),
}
NETWORK_OF_TRACK = {"open": "ranks", "generic": "mlp"}
#: For each baseline, track and task group, the hyperparameters that `docs/studies/tuning.py` chose.
TUNED_FILE = Path(__file__).with_name("tuned.json")


def import_baseline(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def get_task_group(rules: Rules) -> str:
    """The exact tasks, which have small decks, are tuned separately from the others."""
    return "exact" if len(rules.deck) < DECK_SIZE else "full_deck"


def baseline(name: str, track: str, hyperparameters: dict[str, Any] | None = None) -> Any:
    """Return a baseline's training function, with its tuned hyperparameters or else these."""
    if hyperparameters is None:
        tuned = json.loads(TUNED_FILE.read_text("utf-8"))[name]
        groups = tuned[track if track in tuned else "generic"]
    else:
        groups = {"exact": hyperparameters}
    return partial(_train_baseline, name, NETWORK_OF_TRACK[track], groups)


def _train_baseline(
    name: str, network: str, groups: dict[str, Any], rules: Rules, *arguments: Any
) -> None:
    hyperparameters = groups.get(get_task_group(rules), next(iter(groups.values())))
    train = import_baseline(name).train  # first, so that the limit finds torch
    with limit_threads(1):
        train(rules, *arguments, network=network, **hyperparameters)
