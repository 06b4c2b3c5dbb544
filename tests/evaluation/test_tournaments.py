import io
from itertools import permutations

import numpy as np
import pytest

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.evaluation import evaluate, tournament
from battle_pairs_env.evaluation.ratings import fit_ratings


@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_each_cell_is_the_match_that_evaluate_plays(num_players):
    options = {"games": 5000, "seed": 3, "num_players": num_players}
    result = tournament(["greedy", "patient", "careful"], **options)
    assert list(result.ratings) == list(result.shares)
    assert next(iter(result.ratings)) == "patient"
    assert set(vars(result.ratings["random"]).values()) == {0}
    for a, b in [*permutations(["greedy", "patient"]), ("careful", "random")]:
        assert vars(result.shares[a][b]) == pytest.approx(vars(evaluate(a, b, **options).share))


@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_ratings_recover_the_strengths_behind_a_matrix(num_players):
    elo = np.array([300, 0, -150, 900])
    strength = 10 ** (elo / 400)
    win_rates = strength[:, None] / (strength[:, None] + (num_players - 1) * strength)
    deals = np.full(4, 10**7)
    ratings = fit_ratings(
        deals[:, None, None] * win_rates, deals, num_players, 1, np.random.default_rng(0)
    )
    assert [rating.mean for rating in ratings] == pytest.approx(elo, abs=0.01)


def test_two_agents_lie_on_elos_curve():
    result = tournament(["patient"], games=20_000)
    win_rate, rating = result.shares["patient"]["random"], result.ratings["patient"]
    for name, value in vars(win_rate).items():
        assert vars(rating)[name] == pytest.approx(400 * np.log10(value / (1 - value)), abs=1.5)


@pytest.mark.parametrize("num_players", [2, 4])
@pytest.mark.parametrize("deals", [1, 10**6])
def test_ratings_stay_finite_when_the_stronger_never_loses(num_players, deals):
    sizes, win_rates = np.full(2, deals), np.tri(8, k=-1)
    ratings = fit_ratings(
        sizes[:, None, None] * win_rates, sizes, num_players, 0, np.random.default_rng(0)
    )
    assert (np.diff([rating.mean for rating in ratings]) > 0).all()
    assert all(-np.inf < entry.low < entry.mean < entry.high < np.inf for entry in ratings[1:])


@pytest.mark.parametrize("games", [20, 400])
def test_rating_intervals_cover(games):
    agents, trial_count = ["greedy", "patient"], 100
    reference_ratings = tournament(agents, games=200_000, seed=trial_count).ratings
    results = [tournament(agents, games=games, seed=seed).ratings for seed in range(trial_count)]
    for name in agents:
        means, lows, highs = np.array([[*vars(entry[name]).values()] for entry in results]).T
        assert (
            np.mean(
                (lows <= reference_ratings[name].mean) & (reference_ratings[name].mean <= highs)
            )
            > 0.88
        )
    if games > 100:  # and are no wider than the sampling error
        assert (highs - lows).mean() == pytest.approx(2 * 1.96 * means.std(), rel=0.25)


def test_duplicate_names_are_numbered_and_the_anchor_is_the_builtin_random():
    names = ["patient", "Patient", "patient", "random", "random"]
    result = tournament(names, games=200)
    assert set(result.ratings) == {"patient", "patient (2)", "patient (3)", "random", "random (2)"}
    ratings = tournament({"random": "patient"}, games=200).ratings
    assert ratings["random"].low > ratings["random (2)"].mean == 0


def test_without_a_seed_all_pairings_still_share_their_deals():
    win_rates = tournament(["patient", "patient", "greedy"], games=2000, seed=None).shares
    assert win_rates["patient"]["greedy"] == win_rates["patient (2)"]["greedy"]


def test_the_heat_map_shows_the_matrix_and_keeps_names_as_text():
    result = tournament({r"$\nonsense$": "patient", "x" * 500: "greedy"}, games=200)
    figure = result.heat_map()
    figure.savefig(io.BytesIO(), format="png")  # would fail if the name were read as mathematics
    axes = figure.axes[0]
    assert axes.get_xticklabels()[0].get_text() == r"$\nonsense$"
    first, second, _ = result.ratings
    assert axes.images[0].get_array()[0, 1] == result.shares[first][second].mean
    assert len(axes.texts) == 6


@pytest.mark.parametrize(
    ("agents", "expected_message"),
    [
        ("patient", "must be a list"),
        ([], "besides random"),
        (["random"], "besides random"),
        (["greedy"] * 65, "up to 64"),
        ([load_agent("greedy", Rules.of(v)) for v in ("mini", "house")], "other rules"),
    ],
)
def test_bad_entries_are_refused(agents, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        tournament(agents)
