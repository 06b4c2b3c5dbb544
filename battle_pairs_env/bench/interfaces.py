"""The main interfaces, for each variant, number of players and batch size."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from battle_pairs_env import BatchEnv, Game, Rules, battle_pairs_v0, load_agent
from battle_pairs_env.agents.loading import find_shipped_file
from battle_pairs_env.bench import jobs
from battle_pairs_env.bench.headline import STEPS
from battle_pairs_env.bench.timing import Job, Row, compare_rates, pin_to_one_core
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.render.modes import render_game

_SIZES = (1, 100, 10_000, 1_000_000)
EVERY_RULES = {
    f"{variant}, {players} players": Rules.of(variant, num_players=players)
    for variant, players in product(("classic", "house", "fouls", "mini"), (2, 3, 4))
    if (variant, players) != ("mini", 4)  # twelve cards do not make four hands of four
}


def _list_jobs(rules: Rules) -> Iterator[tuple[str, str, Job]]:
    """Yield each job with its label and its unit."""
    yield "parallel_env", STEPS, jobs.make_parallel_job(battle_pairs_v0.parallel_env(rules=rules))
    yield "Game.step", STEPS, jobs.make_game_job(rules, observed=False)
    for games, copy in product(_SIZES, (False, True)):
        yield f"BatchEnv {copy=}, {games:,}", STEPS, jobs.make_batch_job(rules, games, copy=copy)
    names = ["random", "patient", *(["champion"] if find_shipped_file(rules) else [])]
    agents = [load_agent(f"builtin:{name}", rules, seed=0) for name in names]
    for games in _SIZES[:-1]:
        yield f"Gymnasium vector, {games:,}", STEPS, jobs.make_gym_vector_job(rules, games)
        step = BatchEnv(games, rules=rules, seed=0).reset()
        for agent in agents:
            job = Job(partial(agent.act, step), games * rules.num_players)
            yield f"{agent.name}.act, {games:,}", "observations/s", job
    for agent in agents:
        match = partial(evaluate, agent, games=12_000)
        yield f"evaluate {agent.name}", "games/s", Job(match, 12_000)
    for mode in ("ansi", "rgb_array"):
        render = partial(render_game, Game(rules, seed=0), None, mode)
        yield f"render {mode}", "calls/s", Job(render)


def measure_interfaces(round_seconds: float) -> Iterator[Row]:
    """The main interfaces on one core, for each variant and number of players. Takes minutes."""
    with pin_to_one_core():
        for rules_label, rules in EVERY_RULES.items():
            for label, unit, job in _list_jobs(rules):
                rates = compare_rates({label: job}, round_seconds / 4, rounds=3)
                yield Row(label, rates[label], unit, rules_label)
