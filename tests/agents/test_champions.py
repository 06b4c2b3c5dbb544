"""The shipped weights load, and are as strong as the docs say."""

import json
from pathlib import Path

import pytest

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.agents.loading import CHAMPIONS_DIRECTORY
from battle_pairs_env.evaluation import evaluate, exact_exploitability

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/results/champions.json").read_text())


def test_every_champion_is_published_and_all_fit_in_three_megabytes():
    files = list(CHAMPIONS_DIRECTORY.glob("*_[0-9].safetensors"))
    expected = {f"{variant}_{n}" for variant in ("classic", "house") for n in (2, 3, 4)}
    expected |= {"mini_2", "mini_house_2", "fouls_2", "together_2", "together_3"}
    assert {file.stem for file in files} == set(PUBLISHED) == expected
    assert sum(file.stat().st_size for file in files) < 3_000_000


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_champion_plays_as_published(name):
    published = PUBLISHED[name]["against_patient"]
    win_rate = evaluate("champion", "patient", Rules(**published["rules"]), games=6000).share
    assert win_rate.mean == pytest.approx(
        published["share"]["mean"], abs=win_rate.high - win_rate.low
    )


@pytest.mark.parametrize("variant", ["mini", "mini_house"])
def test_a_small_decks_champion_is_nearly_unexploitable(variant):
    assert 0 <= exact_exploitability("champion", Rules.of(variant)) < 0.02


@pytest.mark.parametrize("num_players", [2, 3])
def test_a_together_champion_goes_out_with_its_copies_as_published(num_players):
    published = PUBLISHED[f"together_{num_players}"]["with_itself"]["share"]["mean"]
    rules = Rules.of("together", num_players=num_players)
    win_rate = evaluate("champion", "champion", rules, games=6000).share
    assert win_rate.mean == pytest.approx(published, abs=win_rate.high - win_rate.low)


def test_rules_without_a_champion_are_refused_with_the_available_ones():
    with pytest.raises(ValueError, match=r"no champion.*house with 3 players"):
        load_agent("champion", Rules(scoring="per_rank"))
