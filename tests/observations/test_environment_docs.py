"""docs/environment.md and `Rules.num_features` are consistent with the code."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

import pytest

from battle_pairs_env import BatchEnv, Rules, Step, battle_pairs_v0
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.rules import Settings

DOCS = Path(__file__).parents[2] / "docs"
PAGE_TEXT = (DOCS / "environment.md").read_text("utf-8")


def test_docs_tables_list_every_argument_and_field():
    names = {field.name for field in (*fields(Rules), *fields(Settings))} | set(Step._fields)
    for environment in (battle_pairs_v0.parallel_env, BatchEnv):
        names |= inspect.signature(environment).parameters.keys() - {"settings"}
    assert names <= set(re.findall(r"^\| `(\w+)` \|", PAGE_TEXT, re.MULTILINE))


@pytest.mark.parametrize("fouls", [False, True])
@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_num_features_equals_observation_layout_size(num_players, fouls):
    assert (
        Rules(num_players, fouls=fouls).num_features
        == get_observation_layout(num_players, fouls).size
    )
