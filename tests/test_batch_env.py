"""BatchEnv: the same games as the single environment, however it is run."""

import threading
import tracemalloc

import numpy as np
import pytest
from engine_kit import RECORD_LAYOUTS, SEEDS, draw_rules, to_builtin_values
from hypothesis import given, settings
from hypothesis import strategies as st

from battle_pairs_env import ENDINGS, BatchEnv, battle_pairs_v0
from battle_pairs_env.runtime import cpu

RESULT_FIELDS = ("score", "won", "blitz", "broken_rules")


def collect_history(batch, ticks):
    """Copies of all that is meaningful in each step of random play."""
    step, history = batch.reset(), []
    for _ in range(ticks):
        step = batch.step(batch.sample_actions())
        finals = step.final_observation[step.done], step.result[step.done].table
        history += [array.copy() for array in (*step[:5], *finals)]
    return history


def assert_same_history(history, other):
    for array, other_array in zip(history, other, strict=True):
        np.testing.assert_array_equal(array, other_array)


@pytest.mark.parametrize(("num_players", "fouls"), RECORD_LAYOUTS)
@settings(max_examples=12)
@given(st.data(), SEEDS, st.sampled_from(["shaped", "outcome", "points"]))
def test_game_0_is_the_single_environment(num_players, fouls, data, seed, reward):
    rules, rng = data.draw(draw_rules(num_players, fouls)), np.random.default_rng(seed)
    batch = BatchEnv(3, rules=rules, reward=reward, seed=seed)
    env = battle_pairs_v0.parallel_env(rules=rules, reward=reward)
    step, (observations, _), games = batch.reset(), env.reset(seed), 0

    def stack_observations(key):
        return [observation[key].tolist() for observation in observations.values()]

    while games < 3:
        assert batch.features(step.observation[0]).tolist() == stack_observations("observation")
        assert step.action_mask[0].tolist() == stack_observations("action_mask")
        assert (batch.features(batch.state()[0]) == env.state()).all()
        actions = batch.sample_actions()
        if rng.random() < 0.1:
            actions[0] = rng.integers(rules.num_actions, size=num_players)
        step = batch.step(actions)
        observations, rewards, _, _, infos = env.step(
            dict(zip(env.agents, actions[0], strict=True))
        )
        assert step.reward[0].tolist() == list(rewards.values())
        assert step.done[0] == (not env.agents)
        if step.done[0]:
            assert batch.features(step.final_observation[0]).tolist() == stack_observations(
                "observation"
            )
            result = step.result[0]
            for name in RESULT_FIELDS:
                assert getattr(result, name).tolist() == [info[name] for info in infos.values()]
            assert ENDINGS[result.ending] == infos["player_0"]["ending"]
            assert result.ticks == env.game.ticks
            observations, games = env.reset()[0], games + 1


def test_arrays_have_the_documented_shapes_and_dtypes():
    batch = BatchEnv(5, seed=0)
    for step in (batch.reset(), batch.step(batch.sample_actions())):
        assert [(array.shape, array.dtype) for array in step[:6]] == [
            ((5, 2, 80), np.uint8),
            ((5, 2, 40), np.int8),
            ((5, 2), np.float32),
            ((5,), np.bool_),
            ((5, 2), np.float32),
            ((5, 2, 80), np.uint8),
        ]
        assert not step.cost.any()
    assert batch.features(step.observation).dtype == np.float32


def test_the_thread_count_changes_nothing(monkeypatch):
    games, workers = 3 * cpu.MIN_ROWS_PER_THREAD + 5, set()
    rules = {"variant": "mini", "seed": 0}
    single_thread_history = collect_history(BatchEnv(games, **rules), 8)
    compile_loop = cpu._compile_loop

    def record_worker_threads(row_function):
        def loop(*arguments):
            workers.add(threading.get_ident())
            compile_loop(row_function)(*arguments)

        return loop

    monkeypatch.setattr(cpu, "_compile_loop", record_worker_threads)
    for threads in (2, 7):
        assert_same_history(
            collect_history(BatchEnv(games, threads=threads, **rules), 8), single_thread_history
        )
    assert len(workers) > 1


def test_a_games_deals_depend_neither_on_the_batch_size_nor_on_sampling():
    small, large = BatchEnv(2, seed=0), BatchEnv(50, seed=0)
    small.reset(), large.reset()
    for _ in range(100):
        actions = large.sample_actions()
        assert (small.step(actions[:2]).observation == large.step(actions).observation[:2]).all()


def test_reused_buffers_hold_the_same_values():
    rules = {"num_players": 3, "fouls": True, "seed": 0}
    assert_same_history(
        collect_history(BatchEnv(20, copy=False, **rules), 60),
        collect_history(BatchEnv(20, **rules), 60),
    )


@pytest.mark.parametrize("copy", [True, False])
def test_arrays_are_fresh_unless_copy_is_false(copy):
    batch = BatchEnv(4, seed=0, copy=copy)
    first, actions = batch.reset(), batch.sample_actions()
    second = batch.step(actions)
    pairs = [
        *zip(first[:6], second[:6], strict=True),
        (first.result.table, second.result.table),
        (actions, batch.sample_actions()),
    ]
    assert [np.shares_memory(*pair) for pair in pairs] == [not copy] * len(pairs)


REFERENCE_SELECTORS = [
    lambda step: [*step[:-1], step.result.table],
    lambda step: [step.done],
    lambda step: [step.observation[1:, 0], step.result.score],
    lambda step: [memoryview(step.reward), np.frombuffer(step.final_observation, np.uint8)],
    lambda step: [],
]


@given(
    st.lists(
        st.tuples(st.sampled_from(REFERENCE_SELECTORS), st.integers(1, 4)), min_size=20, max_size=40
    )
)
@settings(max_examples=25)
def test_memory_is_recycled_only_when_nothing_refers_to_it(plan):
    batch, clone = (BatchEnv(9, variant="mini", seed=0) for _ in range(2))
    batch.reset(), clone.reset()
    held, clone_steps = [], []
    for tick, (select_references, ticks) in enumerate(plan):
        step = batch.step(actions := batch.sample_actions())
        clone_steps.append(clone.step(actions))  # so the clone's arrays are always new
        assert to_builtin_values(step) == to_builtin_values(clone_steps[-1])
        held += [
            (tick + ticks, reference, np.array(reference)) for reference in select_references(step)
        ]
        assert all(np.array_equal(reference, before) for _, reference, before in held)
        held = [entry for entry in held if entry[0] > tick]


def test_writing_to_returned_arrays_cannot_change_a_game():
    batch, untouched = (BatchEnv(4, seed=0, copy=False) for _ in range(2))
    step = batch.reset()
    untouched.reset()
    step.observation[:], step.action_mask[:] = 255, 1
    actions = np.full((4, 2), 39)
    assert to_builtin_values(batch.step(actions)) == to_builtin_values(untouched.step(actions))


def test_reset_clears_reused_buffers():
    batch = BatchEnv(50, num_players=3, fouls=True, seed=0, copy=False, autoreset=False)
    collect_history(batch, 20)
    assert not any(array.any() for array in batch.reset()[2:5])


def test_without_autoreset_a_finished_game_stays_as_it_ended():
    batch = BatchEnv(50, seed=0, autoreset=False, illegal_action="raise")
    step = batch.reset()
    while not step.done.all():
        step = batch.step(batch.sample_actions())
    next_step = batch.step(np.full((50, 2), 39))
    assert next_step.done.all()
    assert not next_step.reward.any()
    assert (next_step.observation == step.final_observation).all()
    assert (next_step.result.table == step.result.table).all()
    assert (next_step.action_mask == np.eye(40)[0]).all()
    assert batch.game(7).done


def test_the_final_observation_survives_autoreset():
    """SuperSuit #232."""
    batch, no_reset_batch = BatchEnv(1, seed=0), BatchEnv(1, seed=0, autoreset=False)
    step, _ = batch.reset(), no_reset_batch.reset()
    while not step.done[0]:
        actions = batch.sample_actions()
        step, last = batch.step(actions), no_reset_batch.step(actions)
    assert (step.final_observation == last.observation).all()
    assert step.observation[0, :, batch.layout.at("seat_0.pile_count")].tolist() == [17, 17]
    assert not step.observation[..., batch.layout["seat_0.laid"]].any()


def collect_deals(batch, *seed, **keywords):
    batch.reset(*seed, **keywords)
    return [row.tobytes() for row in batch.state()]


def test_games_resets_and_neighbouring_seeds_all_deal_differently():
    """SuperSuit #89."""
    batches = [BatchEnv(500, seed=seed) for seed in (0, 1, 2**64, None, None)]
    assert len({deal for batch in batches * 2 for deal in collect_deals(batch)}) == 5000


def test_a_seed_may_go_to_the_constructor_or_to_reset():
    batch = BatchEnv(5, seed=9)
    collect_history(batch, 3)
    assert collect_deals(batch, 4) == collect_deals(BatchEnv(5, seed=4))


def test_repeats_share_a_deal():
    once, repeated = (
        collect_deals(BatchEnv(3, seed=0)),
        collect_deals(BatchEnv(7, seed=0), repeats=3),
    )
    assert repeated == [once[0]] * 3 + [once[1]] * 3 + [once[2]]


def test_a_game_taken_from_a_batch_continues_as_the_batch_does():
    batch = BatchEnv(4, num_players=3, fouls=True, seed=0, autoreset=False)
    batch.reset()
    game = batch.game(2)
    while not game.done:
        actions = batch.sample_actions()
        game.step(actions[2])
        step = batch.step(actions)
        assert (game.state() == batch.features(batch.state())[2]).all()
    assert game.results() == step.result[2].infos(fouls=True)


def test_a_two_player_game_takes_under_1_kb_buffers_included():
    games = 20_000
    tracemalloc.start()
    try:
        batch = BatchEnv(games, seed=0, copy=False)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 2 * batch.layout.size < held / games < 1000


def test_a_million_games():
    batch = BatchEnv(1_000_000, seed=0, copy=False)
    batch.reset()
    step = batch.step(batch.sample_actions())
    assert step.reward[-1000:].any()
    assert batch.game(999_999).ticks == 1 - step.done[-1]
