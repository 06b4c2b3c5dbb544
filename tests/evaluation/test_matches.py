import tracemalloc

import numpy as np
import pytest
from evaluation_kit import make_random_network
from threadpoolctl import threadpool_info, threadpool_limits

from battle_pairs_env import Agent, Game, Rules, load_agent
from battle_pairs_env.agents.scripted import RandomAgent, ScriptedAgent
from battle_pairs_env.evaluation import evaluate, exact_exploitability, tournament
from battle_pairs_env.evaluation.duplicates import DEALS_PER_BLOCK

MINI = Rules.of("mini")


class ScriptedSubclass(ScriptedAgent):
    """A subclass might override the policy, so it is played through a batch."""


class RandomSubclass(RandomAgent):
    pass


@pytest.mark.parametrize(
    "settings",
    [{}, {"variant": "mini"}, {"variant": "fouls"}, {"variant": "house", "num_players": 4}],
    ids=str,
)
def test_compiled_and_batched_play_give_the_same_results(settings):
    rules = Rules.of(**settings)
    games = rules.num_players * (DEALS_PER_BLOCK + 7)
    for agent, opponent in (("patient", "careful"), ("greedy", "patient")):
        compiled = evaluate(agent, opponent, rules, games=games)
        assert compiled == evaluate(ScriptedSubclass(rules, agent), opponent, games=games)
        assert compiled.broken_rules.mean == 0


def test_compiled_and_batched_random_play_agree():
    rules = Rules.of("fouls")
    compiled = evaluate("random", "greedy", rules, games=10_000)
    batched = evaluate(RandomSubclass(rules), "greedy", games=10_000)
    pairs = [(compiled.share, batched.share), (compiled.broken_rules, batched.broken_rules)]
    for compiled_metric, batched_metric in [
        *pairs,
        *zip(compiled.fouls.values(), batched.fouls.values(), strict=True),
    ]:
        assert compiled_metric.low > 0
        assert abs(compiled_metric.mean - batched_metric.mean) < 1.5 * (
            compiled_metric.high - compiled_metric.low
        )


@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_metrics_agree_with_games_played_sequentially(num_players):
    rules = Rules(num_players, ranks="9TKA", hand_size=4)
    agents, rows = [load_agent(name, rules) for name in ("greedy", "patient")], []
    for seed in range(300):
        game = Game(rules, seed=seed)
        while not game.done:
            game.step([agents[i > 0].act(game.observation(i)) for i in range(num_players)])
        agent_result, *opponent_results = game.results()
        share = agent_result["won"] / sum(seat["won"] for seat in (agent_result, *opponent_results))
        outcome = (num_players * share - 1) / (num_players - 1)
        opponent_points = np.mean([seat["score"] for seat in opponent_results])
        rows.append(
            (
                share,
                outcome,
                agent_result["score"],
                opponent_points,
                agent_result["ending"] == "blocked",
            )
        )
    result = evaluate(*agents, games=50_000)
    measures = result.share, result.outcome, result.points, result.opponent_points
    for measure, values in zip(
        (*measures, result.endings["blocked"]), np.array(rows).T, strict=True
    ):
        assert measure.mean == pytest.approx(values.mean(), abs=4 * values.std() / np.sqrt(300))
    assert sum(ending.mean for ending in result.endings.values()) == pytest.approx(1)


@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_duplicate_deals_give_equal_scripts_equal_results(num_players):
    result = evaluate("patient", "patient", games=300, num_players=num_players)
    assert result.share.mean == pytest.approx(1 / num_players)
    assert result.points.mean == pytest.approx(result.opponent_points.mean)


def test_seed_determines_result_and_agent_rng_is_unchanged():
    agent, clone = make_random_network(MINI), make_random_network(MINI)
    first, repeated, other = (evaluate(agent, "random", games=500, seed=seed) for seed in (1, 1, 2))
    assert first == repeated != other
    assert agent.next_key() == clone.next_key()


def test_games_round_up_to_whole_deals():
    assert [evaluate("greedy", games=g, num_players=3).games for g in (1, 9, 10)] == [6, 9, 12]


def test_masked_actions_count_as_broken_rules():
    result = evaluate(lambda thread_counts: 1, "patient", MINI, games=100)  # the deck has no twos
    assert result.broken_rules.low > 0


def test_rules_default_to_those_of_a_run_directory(tmp_path):
    make_random_network(MINI).weights.save(tmp_path / "weights.safetensors")
    assert evaluate(tmp_path, games=10).rules == MINI
    assert evaluate("random", str(tmp_path), games=10).rules == MINI
    with pytest.raises(ValueError, match="made for other rules"):
        evaluate(tmp_path, variant="classic")


def test_memory_does_not_grow_with_the_games():
    def measure_peak_memory(block_count):
        tracemalloc.start()
        evaluate("greedy", "random", MINI, games=2 * DEALS_PER_BLOCK * block_count)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(1)  # compiles
    assert measure_peak_memory(60) < 1.2 * measure_peak_memory(3)


@pytest.mark.parametrize(
    "measure",
    [
        lambda agent: evaluate(agent, games=10),
        lambda agent: tournament([agent], games=10),
        lambda agent: exact_exploitability(agent, agent.rules),
    ],
)
def test_blas_threads_are_limited_to_one_and_restored(measure):
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class ThreadRecorder(Agent):
        def policy(self, observations, masks):
            thread_counts.update(get_blas_thread_counts())
            return masks / masks.sum(-1, keepdims=True)

    thread_counts = set()
    with threadpool_limits(2, "blas"):
        before = get_blas_thread_counts()
        measure(ThreadRecorder(Rules(ranks="9A", hand_size=3)))
        assert (thread_counts, get_blas_thread_counts()) == ({1}, before)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"games": 0}, "games must be"),
        ({"games": 10**10}, "games must be"),
        ({"games": 2.5}, "games must be"),
        ({"seed": -1}, "seed must be"),
        ({"opponent": "pateint"}, "neither an agent"),
        ({"opponent": ""}, "neither an agent"),
        ({"rules": MINI, "num_players": 3}, "not both"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(kwargs, message):
    with pytest.raises(ValueError, match=message):
        evaluate("greedy", **kwargs)


def test_unknown_keyword_raises_type_error_with_a_suggestion():
    with pytest.raises(TypeError, match="did you mean num_players"):
        evaluate("greedy", players=3)
