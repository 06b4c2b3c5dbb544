"""Best responses as agents, recurrent agents, action values, equilibria and tree sizes."""

import pickle

import numpy as np
import pytest
from evaluation_kit import (
    HistoryHashAgent,
    compute_brute_force_value,
    list_permutations,
    make_random_network,
)

from battle_pairs_env import BatchEnv, Game, Rules, load_agent
from battle_pairs_env.agents.player import Player
from battle_pairs_env.evaluation import (
    compute_action_values,
    compute_best_response,
    count_game_tree,
    evaluate,
    exact_exploitability,
    solve_equilibrium,
)
from battle_pairs_env.evaluation.exact import edges, graph_builder

MINI, MINI_HOUSE = Rules.of("mini"), Rules.of("mini_house")
TINY = Rules.of("house", ranks="9A", hand_size=3)


def play_masked_actions(observation):
    weights = observation["action_mask"] + np.eye(40)[1]
    return weights / weights.sum()


@pytest.mark.parametrize("masked_probability", [0, 0.2])
@pytest.mark.parametrize(
    "rules", [TINY, Rules.of("house", ranks="9K", hand_size=2)], ids=["9A", "9K"]
)
def test_recurrent_agent_value_equals_brute_force(rules, masked_probability):
    agent = HistoryHashAgent(rules, masked_probability=masked_probability)
    expected = compute_brute_force_value(agent, rules)
    assert exact_exploitability(agent, rules) == pytest.approx(expected, abs=1e-10)
    if not masked_probability:  # masked actions can lose every game by their penalties alone

        def play_without_memory(observation):
            return agent.policy(*agent.as_rows(observation, None)[:2], np.zeros(1, int))[0][0]

        assert abs(exact_exploitability(play_without_memory, rules) - expected) > 1e-3


def test_mixture_of_recurrent_and_stateless_agents_equals_brute_force():
    mixture = {HistoryHashAgent(TINY): 2, load_agent("patient", TINY): 1}
    expected = compute_brute_force_value(mixture, TINY)
    assert exact_exploitability(mixture, TINY) == pytest.approx(expected, abs=1e-10)


def test_gru_value_equals_brute_force():
    torch = pytest.importorskip("torch")
    from battle_pairs_env.policies.networks.gru import GRU

    torch.manual_seed(0)
    module = GRU(TINY, width=8)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    agent = load_agent(module, TINY)
    expected = compute_brute_force_value(agent, TINY)
    assert exact_exploitability(agent, TINY) == pytest.approx(expected, abs=1e-6)


def test_recurrent_agent_with_a_random_state_is_rejected():
    class RandomStateAgent(HistoryHashAgent):
        def initial_state(self, rows):
            return np.random.default_rng(0).integers(100, size=rows)

    with pytest.raises(ValueError, match="no exact probabilities"):
        exact_exploitability(RandomStateAgent, TINY)


def test_oversized_recurrent_state_is_rejected(monkeypatch):
    class LargeStateAgent(HistoryHashAgent):
        def initial_state(self, rows):
            return np.zeros((rows, 1000))

        def policy(self, observations, masks, state):
            return masks / masks.sum(1, keepdims=True), state

    monkeypatch.setattr(graph_builder, "_MAX_GRAPH_BYTES", 2 * 10**6)
    assert exact_exploitability(HistoryHashAgent, TINY) > 0
    with pytest.raises(ValueError, match="does not fit"):
        exact_exploitability(LargeStateAgent, TINY)


@pytest.mark.parametrize(
    ("mixture", "rules"),
    [
        ("patient", MINI_HOUSE),
        ({"patient": 3, "greedy": 1, "random": 1}, MINI_HOUSE),
        (make_random_network(MINI), MINI),
    ],
    ids=["script", "mixture", "network"],
)
def test_best_response_agent_earns_the_exact_value(mixture, rules):
    response = compute_best_response(mixture, rules)
    assert response.value > 0.01
    table = compute_action_values(mixture, response.agent, rules)
    assert table.value == pytest.approx(-response.value, abs=1e-6)


@pytest.mark.parametrize("agent", [HistoryHashAgent, play_masked_actions])
def test_best_response_agent_earns_the_value_in_sampled_games(agent):
    response = compute_best_response(agent, TINY)
    result = evaluate(pickle.loads(pickle.dumps(response.agent)), agent, TINY, games=10_000)
    assert result.outcome.low < response.value < result.outcome.high
    assert result.broken_rules.mean == 0


def test_best_response_agent_plays_as_patient_after_an_impossible_action():
    player = Player(compute_best_response("patient", MINI_HOUSE).agent)
    batch, patient = BatchEnv(500, rules=MINI_HOUSE, seed=0), load_agent("patient", MINI_HOUSE)
    step, has_deviated, difference_count = batch.reset(), np.zeros(500, bool), 0
    for _ in range(30):
        actions, patient_actions = batch.sample_actions(), patient.act(step)
        actions[::10, 1] = 1  # a masked action
        actions[:, 0] = player.act(step.observation[:, 0], step.action_mask[:, 0])
        assert step.action_mask[np.arange(500), 0, actions[:, 0]].all()
        differs = actions != patient_actions
        assert not differs[has_deviated, 0].any()
        difference_count += differs[:, 0].sum()
        step = batch.step(actions)
        has_deviated = (has_deviated | (actions[:, 1] == 1)) & ~step.done
    assert difference_count > 100


def test_best_response_agent_plays_as_patient_after_joining_a_game_in_progress():
    batch, patient = BatchEnv(200, rules=MINI_HOUSE, seed=0), load_agent("patient", MINI_HOUSE)
    batch.reset()
    step = batch.step(batch.sample_actions())
    actions = Player(compute_best_response("random", MINI_HOUSE).agent).act(step)
    assert (actions == patient.act(step))[~step.done].all()


@pytest.mark.parametrize("opponent", ["random", {"patient": 1, "greedy": 2}])
def test_action_values_satisfy_the_performance_difference_lemma(opponent):
    agent, reference = (make_random_network(MINI, seed=seed) for seed in (0, 1))
    table = compute_action_values(agent, opponent, MINI, continuation=reference)
    differences = table.action_probabilities - reference.policy(
        table.observations, table.action_masks
    )
    advantage = table.reach_probabilities @ np.nansum(differences * table.action_values, 1)
    expected = table.value - compute_action_values(reference, opponent, MINI).value
    assert abs(expected) > 0.01
    assert advantage == pytest.approx(expected, abs=1e-6)


def test_action_values_match_sampled_games():
    agent, game_count = make_random_network(TINY), 40_000
    table = compute_action_values(agent, "random", TINY)
    row_indices = {row.tobytes(): index for index, row in enumerate(table.observations)}
    batch = BatchEnv(game_count, rules=TINY, seed=0, reward="outcome")
    step, is_live, outcomes, visits = batch.reset(), np.ones(game_count, bool), 0, []
    for tick in range(2 * len(TINY.deck)):
        actions = batch.sample_actions()
        actions[:, 0] = agent.act(step.observation[:, 0], step.action_mask[:, 0])
        for game in np.flatnonzero(is_live & (step.action_mask[:, 0].sum(1) > 1)):
            row = row_indices[step.observation[game, 0].tobytes()]
            visits.append((game, row, tick, actions[game, 0]))
        step = batch.step(actions)
        outcomes += step.reward[:, 0] * is_live
        is_live &= ~step.done
    games, rows, ticks, actions = np.array(visits).T

    tick_counts = np.zeros(table.tick_probabilities.shape)
    np.add.at(tick_counts, (rows, ticks), 1)
    expected_counts = game_count * table.tick_probabilities
    assert (abs(tick_counts - expected_counts) <= 5 * np.sqrt(expected_counts) + 2).all()
    assert table.tick_probabilities.sum(1) == pytest.approx(table.reach_probabilities)
    counts, totals = np.zeros((2, *table.action_masks.shape))
    np.add.at(counts, (rows, actions), 1)
    np.add.at(totals, (rows, actions), outcomes[games])
    errors = abs(totals - counts * table.action_values)[counts > 0]
    assert (counts > 500).sum() > 10
    assert (errors < 4 * np.sqrt(counts[counts > 0])).all()
    assert (np.isnan(table.action_values) == (table.action_masks == 0)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((HistoryHashAgent, "random", TINY), "only `opponent` may be recurrent"),
        (("random", "random", TINY, HistoryHashAgent), "only `opponent` may be recurrent"),
        ((play_masked_actions, "random", TINY), "plays masked actions"),
        (("random", "random", Rules(ranks="89TKA")), "up to 4 ranks"),
    ],
)
def test_action_values_reject_unsupported_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        compute_action_values(*arguments)


def test_equilibrium_is_certified_by_brute_force():
    equilibrium = solve_equilibrium(TINY, tolerance=1e-4)
    expected = compute_brute_force_value(equilibrium.agent, TINY)
    assert equilibrium.exploitability == pytest.approx(expected, abs=1e-7)
    assert equilibrium.converged
    assert expected <= 1e-4


def test_saved_equilibrium_keeps_its_exploitability(tmp_path):
    equilibrium = solve_equilibrium(MINI_HOUSE)
    equilibrium.agent.weights.save(path := tmp_path / "equilibrium.safetensors")
    assert exact_exploitability(path, MINI_HOUSE) == equilibrium.exploitability <= 1e-3


def test_game_without_a_choice_is_solved():
    rules = Rules(ranks="9A", hand_size=1)
    assert solve_equilibrium(rules).exploitability == 0
    assert compute_action_values("random", "random", rules).action_values.shape == (0, 40)


def test_oversized_edge_list_is_rejected(monkeypatch):
    monkeypatch.setattr(edges, "_MAX_EDGES", 100)
    with pytest.raises(ValueError, match="lists up to 100"):
        count_game_tree(TINY)


def test_missed_tolerance_is_reported():
    with pytest.warns(RuntimeWarning, match="max_iterations=3"):
        equilibrium = solve_equilibrium(MINI, max_iterations=3)
    assert (equilibrium.converged, equilibrium.iterations) == (False, 3)
    assert equilibrium.exploitability == exact_exploitability(equilibrium.agent, MINI) > 1e-3


@pytest.mark.parametrize("rules", [MINI, MINI_HOUSE], ids=["mini", "mini_house"])
def test_shipped_equilibrium_is_within_its_documented_tolerance(rules):
    assert exact_exploitability("equilibrium", rules) <= 1e-5


@pytest.mark.parametrize("rules", [TINY, Rules(ranks="9K", hand_size=2)], ids=["9A", "9K"])
def test_tree_size_equals_enumeration(rules):
    terminal_histories, information_sets, states = set(), set(), set()

    def visit_history(game, history):
        views = tuple(game.observation(seat)["observation"].tobytes() for seat in range(2))
        history = (*history, views)
        if game.done:
            terminal_histories.add(history)
            return
        states.add(views)
        if len(game.legal_actions(0)) > 1:
            information_sets.add(tuple(own_view for own_view, _ in history))
        for own_action in game.legal_actions(0):
            for other_action in game.legal_actions(1):
                next_game = game.copy()
                next_game.step([own_action, other_action])
                visit_history(next_game, history)

    for deck in list_permutations(rules.ranks * 4):
        visit_history(Game(rules, seed=0, deal=[deck[:4], deck[4:]]), ())
    size = count_game_tree(rules)
    assert size.terminal_histories == len(terminal_histories)
    assert size.information_sets == len(information_sets)
    assert (size.states, size.observations) == (len(states), len({own for own, _ in states}))


@pytest.mark.slow
def test_recurrent_agent_value_equals_brute_force_on_three_ranks(monkeypatch):
    """Unlike two ranks, this has draws of several cards, and beliefs that need the search."""

    class SparseAgent(HistoryHashAgent):
        def policy(self, observations, masks, state):
            probabilities, state = super().policy(observations, masks, state)
            is_kept = probabilities >= probabilities.max(1, keepdims=True) / 2
            return is_kept / is_kept.sum(1, keepdims=True), state

    monkeypatch.setattr(graph_builder, "BATCH_ROWS", 300)  # several batches for each tick
    agent = SparseAgent(MINI)
    expected = compute_brute_force_value(agent, MINI)
    assert exact_exploitability(agent, MINI) == pytest.approx(expected, abs=1e-10)
