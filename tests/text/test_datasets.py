import re

import numpy as np
import pytest

from battle_pairs_env import Rules
from battle_pairs_env.evaluation import compute_action_values, exact_exploitability
from battle_pairs_env.text import ScoredTextAgent, make_dataset, parse_action

RULES = Rules.of("house", ranks="9A", hand_size=3)


def list_positions(rows):
    """Return each prompt without its last tick and legal actions."""
    return [re.sub(r"(Last tick|Legal actions):.*\n?", "", row["prompt"]) for row in rows]


def test_rows_hold_the_exact_value_of_each_reply():
    rows = make_dataset(RULES, "random", test_fraction=0)["train"]
    table = compute_action_values("random", "random", RULES)
    assert len(rows) == len(table.observations) == 224
    for row, values in zip(rows, table.action_values, strict=True):
        assert row["prompt"].endswith(" ".join(row["replies"]))
        assert [parse_action(reply, RULES) for reply in row["replies"]] == row["actions"]
        assert row["values"] == values[~np.isnan(values)].tolist()


def test_model_that_fits_the_probabilities_is_an_equilibrium():
    rows = {row["prompt"]: row for row in make_dataset(RULES, test_fraction=1)["test"]}

    def score(prompts, candidates):
        return [np.log(np.add(rows[prompt]["probabilities"], 1e-300)) for prompt in prompts]

    assert exact_exploitability(ScoredTextAgent(RULES, score), RULES) < 1e-3


def test_held_out_positions_are_not_trained_on_with_any_agent():
    splits, other_splits = (make_dataset(RULES, agent) for agent in ("random", "patient"))
    held_out = list_positions(splits["test"])
    assert len(held_out) > len(set(held_out)) > 5
    assert not set(held_out) & set(list_positions(splits["train"] + other_splits["train"]))
    assert list_positions(make_dataset(RULES, "random", seed=1)["test"]) != held_out


def test_ranks_of_equal_value_are_interchangeable_in_the_split():
    def canonicalize(rows, ranks):
        """Rename the ranks, and sort the sets and words of each line."""
        positions = [text.split("\n\n")[1] for text in list_positions(rows)]
        renamed = [text.translate(str.maketrans("89", ranks)).splitlines() for text in positions]
        return {
            tuple(tuple(sorted(re.findall(r"set[ \d]*\d|\w+", line))) for line in lines)
            for lines in renamed
        }

    splits = make_dataset(RULES.changed(ranks="89"), "random", test_fraction=0.5)
    swapped = canonicalize(splits["test"], "98")
    assert swapped
    assert swapped == canonicalize(splits["test"], "89")
    assert not swapped & canonicalize(splits["train"], "89")


@pytest.mark.parametrize(
    ("rules", "keywords", "expected_message"),
    [(Rules(), {}, "ranks"), (RULES, {"test_fraction": 20}, "test_fraction must be")],
)
def test_invalid_arguments_raise(rules, keywords, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        make_dataset(rules, **keywords)
