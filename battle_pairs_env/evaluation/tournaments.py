"""Round-robin tournaments, in which all pairings play the same deals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from battle_pairs_env._util.arrays import Floats
from battle_pairs_env._util.checks import make_seed_sequence
from battle_pairs_env._util.names import deduplicate_names
from battle_pairs_env._util.progress import track
from battle_pairs_env._util.threads import limit_threads
from battle_pairs_env.agents import Agent, load_agent
from battle_pairs_env.agents.loading import AgentLike, resolve_rules
from battle_pairs_env.agents.pool import AgentPool
from battle_pairs_env.agents.scripted import RandomAgent
from battle_pairs_env.core.scoring import compute_seat_outcome
from battle_pairs_env.evaluation.intervals import Estimate, Moments
from battle_pairs_env.evaluation.matches import count_deals, play_match, split_agent_names
from battle_pairs_env.evaluation.nash import compute_nash_average
from battle_pairs_env.evaluation.ratings import fit_ratings
from battle_pairs_env.rules import Rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_AGENTS = 64
_MAX_GROUPS = 1024  # deals are resampled in this many groups, so that memory use is constant


@dataclass(frozen=True)
class Tournament:
    """The results of a round robin. Each dict lists the agents from the highest rated down.

    With `goal="together"` there is only the cross-play matrix `shares`, which then includes each
    agent with itself, and is ordered by the rows' means. The other dicts are empty.
    """

    rules: Rules
    #: The number of games per pairing.
    games: int
    #: On the Elo scale, with `random` at 0.
    ratings: dict[str, Estimate]
    #: `shares[a][b]` is a's win rate with b in every other seat, for b other than a.
    shares: dict[str, dict[str, Estimate]]
    #: The maximum-entropy Nash equilibrium of the matrix: a probability for each agent.
    nash_weights: dict[str, float]
    #: Each agent's mean outcome against that mixture: 0 for those in it, and otherwise less.
    nash_averages: dict[str, float]

    def heat_map(self) -> Figure:
        """Return the cross-play matrix as a Matplotlib figure."""
        from battle_pairs_env.evaluation.heat_map import draw_heat_map

        return draw_heat_map(self.shares, self.ratings, self.rules, self.games)


def tournament(
    agents: Sequence[AgentLike] | Mapping[str, AgentLike],
    rules: Rules | None = None,
    *,
    games: int = 20_000,
    seed: int | None = 0,
    **settings: Any,
) -> Tournament:
    """Play the match that `evaluate` would for each pairing, and rate the agents.

    Args:
        agents: a list of anything that `load_agent` accepts, or a dict by name. `random` is added
            if it is missing, unless `goal="together"`. A repeated name becomes "patient (2)".
        rules: as for `evaluate`.
        games: the number of games per pairing.
        seed: fixes the deals, the agents' choices and the resampling.
    """
    names, specs = split_agent_names(agents)
    if len(specs) > MAX_AGENTS:
        raise ValueError(f"a tournament accepts up to {MAX_AGENTS} agents, not {len(specs):,}")
    rules = resolve_rules(specs, rules, **settings)
    num_players, deal_count = rules.num_players, count_deals(games, rules)
    seed = make_seed_sequence(seed).entropy  # type: ignore[assignment]  # None must not vary by pairing
    players = [load_agent(spec, rules) for spec in specs]
    is_cooperative = rules.goal == "together"
    if not (is_cooperative or any(type(player) is RandomAgent for player in players)):
        players.append(load_agent("builtin:random", rules))
    if len(players) < (1 if is_cooperative else 2):
        raise ValueError("a tournament needs an agent besides random")
    names = deduplicate_names([*names, *(player.name for player in players[len(names) :])])

    indices, group_count = range(len(players)), min(deal_count, _MAX_GROUPS)
    group_sizes = deal_count // group_count + (np.arange(group_count) < deal_count % group_count)
    totals, win_rates = np.zeros((group_count, len(players), len(players))), {}
    pairs = [(i, j) for i, j in product(indices, indices) if i != j or is_cooperative]
    with limit_threads():
        # With two players, (i, j) and (j, i) are the same games.
        for i, j in track([(i, j) for i, j in pairs if i <= j or num_players > 2], "Tournament"):
            rate, totals[:, i, j] = _play_pairing(rules, deal_count, seed, players[i], players[j])
            win_rates[i, j] = rate
            if num_players == 2:
                complement = Estimate(1 - rate.mean, 1 - rate.high, 1 - rate.low)
                win_rates[j, i] = rate if is_cooperative else complement
                totals[:, j, i] = group_sizes - totals[:, i, j]
        if is_cooperative:
            order = sorted(indices, key=lambda i: -sum(win_rates[i, j].mean for j in indices))
            shares = {names[i]: {names[j]: win_rates[i, j] for j in order} for i in order}
            return Tournament(rules, deal_count * num_players, {}, shares, {}, {})
        anchor = [type(player) for player in players].index(RandomAgent)
        ratings = fit_ratings(totals, group_sizes, num_players, anchor, np.random.default_rng(seed))
    outcomes = np.zeros((len(players), len(players)))
    for pair, rate in win_rates.items():
        outcomes[pair] = compute_seat_outcome(rate.mean, 1, num_players)
    nash_weights, nash_averages = compute_nash_average(outcomes)
    order = sorted(indices, key=lambda i: -ratings[i].mean)
    return Tournament(
        rules=rules,
        games=deal_count * num_players,
        ratings={names[i]: ratings[i] for i in order},
        shares={names[i]: {names[j]: win_rates[i, j] for j in order if j != i} for i in order},
        nash_weights={names[i]: float(nash_weights[i]) for i in order},
        nash_averages={names[i]: float(nash_averages[i]) for i in order},
    )


def _play_pairing(
    rules: Rules, deal_count: int, seed: int | None, *agents: Agent
) -> tuple[Estimate, Floats]:
    """Return the first agent's win rate, and its sum per group. Deal i is in group i % groups."""
    moments, totals = Moments(), np.zeros(min(deal_count, _MAX_GROUPS))
    for block in play_match([AgentPool([agent], [1]) for agent in agents], rules, deal_count, seed):
        win_rate = block["share"]
        np.add.at(totals, (moments.count + np.arange(len(win_rate))) % len(totals), win_rate)
        moments += Moments.of(win_rate)
    return moments.estimate((0, 1)), totals
