"""Duplicate deals: each deal is played once for each rotation of the agents over the seats."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from battle_pairs_env._util.arrays import Indices
from battle_pairs_env._util.checks import make_seed_sequence
from battle_pairs_env._util.progress import ProgressCallback, show_progress_bar
from battle_pairs_env._util.seeding import KeySource
from battle_pairs_env.agents import Agent
from battle_pairs_env.agents.kernels import BY_SCRIPT, PlayoutBuffers, make_buffers, play_out
from battle_pairs_env.agents.scripted import RandomAgent, ScriptedAgent, make_script_records
from battle_pairs_env.agents.seating import act_in_seats, make_state_store
from battle_pairs_env.batch import BatchEnv
from battle_pairs_env.compiler.decorators import kernel
from battle_pairs_env.compiler.lanes import get_seat_count
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.dealing import deal_game
from battle_pairs_env.core.observing import RESULT_SIZE, write_results
from battle_pairs_env.core.rng import get_random_bits
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.records import make_blank_game
from battle_pairs_env.runtime.results import Result

DEALS_PER_BLOCK = 2048


def play_duplicates(
    agents: Sequence[Agent],
    sample_lineups: Callable[[int], Indices],
    rules: Rules,
    deal_count: int,
    seed: int,
) -> Iterator[Result]:
    """Yield the results [deals, games, seats] of one block of deals at a time.

    `sample_lineups(deal_count)` returns indices into `agents`, [deals, seats], in seat order.
    In game k of a deal, the lineup starts at seat k. The deals depend on `seed` alone.
    """
    is_compiled = all(type(agent) in (RandomAgent, ScriptedAgent) for agent in agents)
    get_batch = lru_cache(1)(partial(BatchEnv, rules=rules, copy=False, autoreset=False))
    seats, block_starts = np.arange(rules.num_players), range(0, deal_count, DEALS_PER_BLOCK)
    rotations = (seats - seats[:, None]) % len(seats)
    block_seeds = make_seed_sequence(seed).generate_state(len(block_starts), np.uint64).tolist()
    with show_progress_bar("Evaluating") as bar:
        for start, block_seed in zip(block_starts, block_seeds, strict=True):
            block_size = min(DEALS_PER_BLOCK, deal_count - start)
            report = bar.subdivide(start / deal_count, (start + block_size) / deal_count)
            seatings = sample_lineups(block_size).take(rotations, 1)
            if is_compiled:
                yield _play_compiled(agents, rules, seatings, block_seed)
                report(1)
            else:
                batch = get_batch(block_size * rules.num_players)
                yield _play_in_batch(agents, batch, seatings, block_seed, report)


def _play_in_batch(
    agents: Sequence[Agent], batch: BatchEnv, seatings: Indices, seed: int, report: ProgressCallback
) -> Result:
    seating = seatings.reshape(batch.num_games, -1)
    states = [make_state_store(agent, seating) for agent in agents]
    step = batch.reset(seed, repeats=batch.rules.num_players)
    while not (done := step.done).all():
        report(np.count_nonzero(done) / len(done))  # with a slow agent, one block takes minutes
        step = batch.step(act_in_seats(agents, states, seating, step, idle_games=done))
    return Result(step.result.table.reshape(*seatings.shape, -1).copy())


def _play_compiled(agents: Sequence[Agent], rules: Rules, seatings: Indices, seed: int) -> Result:
    """Play the same games as `_play_in_batch`, in one kernel call. Only for compiled agents."""
    results = np.zeros((*seatings.shape, RESULT_SIZE), np.int16)
    games, key = make_blank_game(rules).repeat(3), KeySource(seed).next_signed_key()
    _play_deals(games, key, seatings, make_script_records(agents), make_buffers(rules), results)
    return Result(results)


@kernel
def _play_deals(
    games: Array, key: int, seatings: Array, scripts: Array, scratch: PlayoutBuffers, results: Array
) -> None:
    """`games` holds a blank record, then scratch records for the deal and for the current game."""
    draw_count = 0
    for deal_index in range(len(results)):
        games[1] = games[0]
        games[1].rng_state = get_random_bits(key, deal_index)
        deal_game(games[1])
        for rotation in range(get_seat_count(games[1])):
            games[2] = games[1]
            seating = seatings[deal_index, rotation]
            draw_count = play_out(games[2], seating, BY_SCRIPT, scripts, scratch, draw_count)
            write_results(games[2], results[deal_index, rotation])
