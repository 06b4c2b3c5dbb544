"""Matches on duplicate deals: an agent against opponents, or a table of agents."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Floats, Indices
from battle_pairs_env._util.checks import check_int, make_seed_sequence
from battle_pairs_env._util.names import deduplicate_names
from battle_pairs_env._util.threads import limit_threads
from battle_pairs_env.actions import FOULS
from battle_pairs_env.agents import load_agent
from battle_pairs_env.agents.loading import AgentLike, resolve_rules
from battle_pairs_env.agents.pool import AgentPool, Mixture, list_mixture_entries, load_mixture
from battle_pairs_env.agents.table import resolve_table_rules
from battle_pairs_env.cards import RANK_VALUES
from battle_pairs_env.core.scoring import compute_seat_outcome
from battle_pairs_env.core.state import ENDINGS
from battle_pairs_env.evaluation.duplicates import play_duplicates
from battle_pairs_env.evaluation.intervals import Estimate, Moments
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.results import Result

MAX_GAMES = 1_000_000_000
#: One value per deal, by metric name.
type Metrics = dict[str, Floats]


@dataclass(frozen=True)
class Evaluation:
    """The results of `agent` with `opponent` in every other seat. Intervals are over deals."""

    agent: str
    opponent: str
    rules: Rules
    games: int
    #: The win rate: 1 / players in an even match. With `goal="together"`, the table's win rate.
    share: Estimate
    #: Mean outcome: 1 for always winning alone, and 0 for an even match. Together, 2 * share - 1.
    outcome: Estimate
    points: Estimate
    opponent_points: Estimate
    #: The agent's masked actions and caught fouls, per game.
    broken_rules: Estimate
    #: The fraction of games with each ending.
    endings: dict[str, Estimate]
    #: The agent's fouls per game, by kind. Empty without fouls.
    fouls: dict[str, Estimate]


def evaluate(
    agent: Mixture,
    opponent: Mixture = "builtin:patient",
    rules: Rules | None = None,
    *,
    games: int = 20_000,
    seed: int | None = 0,
    **settings: Any,
) -> Evaluation:
    """Play each deal once with `agent` in each seat, and `opponent` in the others.

    Args:
        agent: anything that `load_agent` accepts; or a mixture: a list of those, or a dict of their
            weights. A mixture's agent is sampled for each deal.
        opponent: the same. Each other seat samples its agent independently.
        rules: a `Rules`. Or omit it, and pass `variant` and settings as keywords. Omitted settings
            come from the first agent that records its rules, or else from classic.
        games: rounded up to whole deals, and to at least two deals.
        seed: fixes the deals and the agents' choices.
    """
    entries = list_mixture_entries(agent) + list_mixture_entries(opponent)
    rules = resolve_rules([spec for spec, _ in entries], rules, **settings)
    deal_count = count_deals(games, rules)
    sides = [load_mixture(mixture, rules) for mixture in (agent, opponent)]
    moments: dict[str, Moments] = defaultdict(Moments)
    with limit_threads():
        for block in play_match(sides, rules, deal_count, seed):
            _update_moments(moments, block)
    return _summarise(sides[0].name, sides[1].name, rules, moments)


def evaluate_table(
    agents: Sequence[AgentLike] | Mapping[str, AgentLike],
    rules: Rules | None = None,
    *,
    games: int = 20_000,
    seed: int | None = 0,
    **settings: Any,
) -> dict[str, Evaluation]:
    """Seat one agent in each seat, and return each one's results by its name.

    Each deal is played once for each rotation of the table, which preserves the cyclic order.

    Args:
        agents: a list, or a dict by name, of anything that `load_agent` accepts. Its length sets
            `num_players`.
        rules: as for `evaluate`.
        games: as for `evaluate`.
        seed: as for `evaluate`.
    """
    names, specs = split_agent_names(agents)
    rules = resolve_table_rules(specs, settings | ({} if rules is None else {"rules": rules}))
    if len(specs) != rules.num_players:
        raise ValueError(f"num_players={rules.num_players}, but agents has length {len(specs)}")
    pools = [AgentPool([load_agent(agent, rules)], [1]) for agent in specs]
    names = deduplicate_names(names or [pool.name for pool in pools])
    moments: list[dict[str, Moments]] = [defaultdict(Moments) for _ in pools]
    with limit_threads():
        for result in _play_sides(pools, rules, count_deals(games, rules), seed):
            for position, seat_moments in enumerate(moments):
                _update_moments(seat_moments, _compute_metrics(result, rules, position))
    return {
        name: _summarise(name, ", ".join(names[i + 1 :] + names[:i]), rules, moments[i])
        for i, name in enumerate(names)
    }


def split_agent_names(agents: Any) -> tuple[list[str], list[AgentLike]]:
    """Return the names (a dict's keys, or empty for a list) and the agent specifications."""
    if isinstance(agents, Mapping):
        return [str(name) for name in agents], list(agents.values())
    if not isinstance(agents, list | tuple):
        raise ValueError(f"agents must be a list, or a dict by name, not {agents!r:.80}")
    return [], list(agents)


def _update_moments(moments: dict[str, Moments], block: Metrics) -> None:
    for name, values in block.items():
        moments[name] += Moments.of(values)


def _summarise(agent: str, opponent: str, rules: Rules, moments: dict[str, Moments]) -> Evaluation:
    share = moments["share"].estimate((0, 1))
    # Points are skewed by games that block early, which a small sample may not contain.
    extreme_points = (0, 2 * sum(RANK_VALUES[rank] for rank in set(rules.deck)))
    outcomes = (compute_seat_outcome(value, 1, rules.num_sides) for value in astuple(share))
    return Evaluation(
        agent=agent,
        opponent=opponent,
        rules=rules,
        games=moments["share"].count * rules.num_players,
        share=share,
        outcome=Estimate(*outcomes),
        points=moments["points"].estimate(extremes=extreme_points),
        opponent_points=moments["opponent_points"].estimate(extremes=extreme_points),
        broken_rules=_estimate_count(moments["broken_rules"]),
        endings={ending: moments[ending].estimate((0, 1)) for ending in ENDINGS if ending},
        fouls={foul: _estimate_count(moments[foul]) for foul in FOULS if rules.fouls},
    )


def count_deals(games: int, rules: Rules) -> int:
    """Return the number of deals for at least `games` games. An interval requires two deals."""
    return max(2, math.ceil(check_int("games", games, 1, MAX_GAMES) / rules.num_players))


def play_match(
    sides: Sequence[AgentPool], rules: Rules, deal_count: int, seed: int | None
) -> Iterator[Metrics]:
    """Yield blocks of per-deal metrics of `sides[0]` against `sides[1]`."""
    for block in _play_sides(sides, rules, deal_count, seed):
        yield _compute_metrics(block, rules, 0)


def _play_sides(
    sides: Sequence[AgentPool], rules: Rules, deal_count: int, seed: int | None
) -> Iterator[Result]:
    """Play `sides[i]` at position i of the lineup, and the last side at all later positions."""
    agents = [agent for side in sides for agent in side.agents]
    seeds = make_seed_sequence(seed).generate_state(len(agents) + 2, np.uint64).tolist()
    deal_seed, *agent_seeds, lineup_seed = seeds
    agents = [agent.seeded(key) for agent, key in zip(agents, agent_seeds, strict=True)]
    offsets = np.cumsum([0, *(len(side.agents) for side in sides)])
    side_indices = [min(seat, len(sides) - 1) for seat in range(rules.num_players)]
    rng = np.random.default_rng(lineup_seed)

    def sample_lineups(count: int) -> Indices:
        return np.stack([offsets[i] + sides[i].sample(rng.random(count)) for i in side_indices], 1)

    return play_duplicates(agents, sample_lineups, rules, deal_count, deal_seed)


def _estimate_count(counts: Moments) -> Estimate:
    """Estimate the per-game count of an event that may be rare and has no useful upper bound."""
    return counts.estimate((0, np.inf), extremes=(0, max(1, 2 * counts.largest)))


def _compute_metrics(result: Result, rules: Rules, position: int) -> Metrics:
    """Return each metric's mean over a deal's games, for the agent at `position` in the lineup."""
    game_indices = np.arange(rules.num_players)
    seats = (game_indices + position) % rules.num_players
    seat_result = result[:, game_indices, seats]
    per_game = {
        "share": result.share[:, game_indices, seats],
        "points": seat_result.score,
        "opponent_points": (result.score.sum(-1) - seat_result.score) / (len(seats) - 1),
        "broken_rules": seat_result.broken_rules,
        **{ending: result.ending == code for code, ending in enumerate(ENDINGS) if ending},
    }
    if rules.fouls:
        per_game |= {foul: seat_result.fouls_committed[..., i] for i, foul in enumerate(FOULS)}
    return {name: values.mean(1) for name, values in per_game.items()}
