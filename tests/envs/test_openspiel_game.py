"""The OpenSpiel game."""

import json
from collections import Counter
from itertools import permutations

import numpy as np
import pytest

pyspiel = pytest.importorskip("pyspiel", reason="needs OpenSpiel, from the [bench] extra")

from open_spiel.python.algorithms import exploitability, generate_playthrough  # noqa: E402
from open_spiel.python.policy import UniformRandomPolicy  # noqa: E402

from battle_pairs_env import Game, Rules, battle_pairs_v0, load_agent  # noqa: E402
from battle_pairs_env.actions import PICK_UP_EARLY, WAIT  # noqa: E402
from battle_pairs_env.envs.openspiel import AgentPolicy, PolicyBot, openspiel_game  # noqa: E402
from battle_pairs_env.envs.openspiel_chance import Deal  # noqa: E402

TWO_RANKS = {"ranks": "KA", "hand_size": 3}


def sample_chance_nodes(state, rng):
    while state.is_chance_node():
        outcomes, probabilities = zip(*state.chance_outcomes(), strict=True)
        state.apply_action(int(rng.choice(outcomes, p=probabilities)))
    return state


def enumerate_deals(deal, reach_probability=1.0):
    if not deal.outcomes:
        yield tuple(deal.holdings), reach_probability
    for outcome, (probability, *_) in deal.outcomes.items():
        yield from enumerate_deals(deal.apply_outcome(outcome), reach_probability * probability)


def make_dealt_state(game, holdings):
    state = game.new_initial_state()
    while state.is_chance_node():
        deal = state._node.deal
        outcomes = [
            outcome
            for outcome in deal.outcomes
            if holdings in dict(enumerate_deals(deal.apply_outcome(outcome)))
        ]
        state.apply_action(*outcomes)
    return state


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_players": 3, "variant": "house"},
        {"num_players": 4, "scoring": "per_rank"},
        {"variant": "fouls", "ranks": "9KA", "hand_size": 4},
        {"ranks": "29", "hand_size": 2},
        {"ranks": "A", "hand_size": 1},
    ],
)
def test_random_sim_test_passes(settings):
    game = openspiel_game(**settings)
    pyspiel.random_sim_test(game, num_sims=3, serialize=True, verbose=False)
    assert pyspiel.load_game(str(game)).rules == Rules.of(**settings)


def test_load_game_accepts_the_registered_name():
    assert pyspiel.load_game("python_battle_pairs(players=3)").rules == Rules(num_players=3)


@pytest.mark.parametrize(
    ("num_players", "size_splits"), [(2, [(4, 4)]), (3, [(2, 3, 3), (3, 2, 3), (3, 3, 2)])]
)
def test_deal_distribution_equals_a_uniform_shuffle(num_players, size_splits):
    expected = Counter()
    for deck in set(permutations("KKKKAAAA")):
        for sizes in size_splits:
            parts = np.split(np.array(deck), np.cumsum(sizes)[:-1])
            holdings = tuple("".join([*sorted(p[:2], key="KA".index), *p[2:]]) for p in parts)
            expected[holdings] += 1 / 70 / len(size_splits)
    rules = Rules(num_players=num_players, ranks="KA", hand_size=2)
    assert dict(enumerate_deals(Deal.start(rules))) == pytest.approx(expected)


@pytest.mark.parametrize("num_players", [2, 3])
def test_a_playthrough_matches_the_parallel_environment(num_players):
    rng, game = np.random.default_rng(0), openspiel_game(num_players=num_players)
    env = battle_pairs_v0.parallel_env(num_players=num_players, reward="outcome")
    for _ in range(5):
        state = sample_chance_nodes(game.new_initial_state(), rng)
        observations, _ = env.reset(options={"deal": state._node.deal.holdings})
        while env.agents:
            actions = [int(rng.choice(state.legal_actions(seat))) for seat in range(num_players)]
            for seat, observation in enumerate(observations.values()):
                assert state.observation_tensor(seat) == observation["observation"].tolist()
                assert (
                    state.legal_actions(seat) == np.flatnonzero(observation["action_mask"]).tolist()
                )
            state.apply_actions(actions)
            observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        assert state.is_terminal()
        assert state.returns() == pytest.approx(list(rewards.values()))


def test_only_fouls_create_chance_nodes():
    game = openspiel_game(fouls=True, catch_probability=0.25, **TWO_RANKS)
    state = make_dealt_state(game, ("KKAA", "KAAK"))
    state.apply_actions([WAIT, WAIT])
    assert state.is_simultaneous_node()
    state.apply_actions([PICK_UP_EARLY, PICK_UP_EARLY])
    for outcome in (0, 1):
        assert state.chance_outcomes() == [(0, 0.75), (1, 0.25)]
        state.apply_action(outcome)
    expected = Game(game.rules, deal=["KKAA", "KAAK"])
    expected.step([WAIT, WAIT])
    expected.step([PICK_UP_EARLY, PICK_UP_EARLY], caught=[False, True])
    assert [state.observation_tensor(s) for s in range(2)] == expected.observations()[0].tolist()


def test_information_states_biject_with_action_observation_histories():
    game, rng = openspiel_game(fouls=True, **TWO_RANKS), np.random.default_rng(0)
    triples = set()
    for _ in range(150):
        state, history = sample_chance_nodes(game.new_initial_state(), rng), ()
        while not state.is_terminal():
            history += (tuple(state.observation_tensor(1)),)
            tensor = tuple(state.information_state_tensor(1))
            triples.add((history, state.information_state_string(1), tensor))
            actions = [int(rng.choice(state.legal_actions(seat))) for seat in range(2)]
            state.apply_actions(actions)
            sample_chance_nodes(state, rng)
            history += (actions[1],)
    histories, strings, tensors = map(set, zip(*triples, strict=True))
    assert len(histories) == len(strings) == len(tensors) == len(triples) > 100


def test_playthrough_generation_and_unsupported_observers():
    game = openspiel_game(**TWO_RANKS)
    text = generate_playthrough.playthrough(str(game), None, seed=0)
    assert "InformationStateString(1)" in text
    assert "IsTerminal() = True" in text
    assert "PublicObservationString" not in text
    with pytest.raises(ValueError, match="parameters"):
        game.make_py_observer(params={"size": 1})


def test_impossible_chance_outcome_is_rejected():
    state = openspiel_game(**TWO_RANKS).new_initial_state()
    before = str(state)
    with pytest.raises(ValueError, match="not an outcome"):
        state.apply_action(4)  # four kings in a hand of three
    assert (str(state), state.history()) == (before, [])


@pytest.mark.slow
def test_cfr_converges_and_nash_conv_runs_on_the_simultaneous_game():
    """OpenSpiel #75 and #1214: both must work for a simultaneous game."""
    game = openspiel_game(ranks="KA", hand_size=2)
    turn_based = pyspiel.convert_to_turn_based(game)
    solver = pyspiel.CFRPlusSolver(turn_based)
    uniform_nash_conv = exploitability.nash_conv(game, AgentPolicy(game, "random"))
    assert uniform_nash_conv == pytest.approx(
        pyspiel.nash_conv(turn_based, solver.average_policy())
    )
    for _ in range(8):
        solver.evaluate_and_update_policy()
    assert 0 <= pyspiel.nash_conv(turn_based, solver.average_policy()) < uniform_nash_conv / 20


@pytest.mark.parametrize("turn_based", [False, True])
def test_agent_policy_equals_agent_actions(turn_based):
    game, rng = openspiel_game(), np.random.default_rng(0)
    policy_game = pyspiel.convert_to_turn_based(game) if turn_based else game
    policy, agent = AgentPolicy(policy_game, "greedy"), load_agent("greedy", game.rules)
    state = sample_chance_nodes(policy_game.new_initial_state(), rng)
    simultaneous_state = game.new_initial_state()
    for outcome in state.history():
        simultaneous_state.apply_action(outcome)
    engine_game = Game(game.rules, deal=simultaneous_state._node.deal.holdings)
    while not engine_game.done:
        actions = [agent.act(engine_game.observation(seat)) for seat in range(2)]
        for seat, action in enumerate(actions):
            expected = {legal: legal == action for legal in engine_game.legal_actions(seat)}
            assert policy.action_probabilities(state, seat) == expected
            if turn_based:
                state.apply_action(action)
        if not turn_based:
            state.apply_actions(actions)
        engine_game.step(actions)
    assert state.is_terminal()


def test_agent_policy_rejects_masked_actions():
    game = openspiel_game(**TWO_RANKS)
    with pytest.raises(ValueError, match="masked"):
        AgentPolicy(game, lambda observation: 1).action_probabilities(
            make_dealt_state(game, ("KKAA", "KAAK")), 0
        )


@pytest.mark.parametrize("turn_based", [False, True])
def test_policy_bot_plays_whole_games(turn_based):
    game, rng = openspiel_game(variant="mini"), np.random.default_rng(0)
    game = pyspiel.convert_to_turn_based(game) if turn_based else game
    policies = AgentPolicy(game, "patient"), UniformRandomPolicy(game)
    bots = [PolicyBot(seat, rng, policy) for seat, policy in enumerate(policies)]
    returns = [pyspiel.evaluate_bots(game.new_initial_state(), bots, seed) for seed in range(30)]
    assert {tuple(pair) for pair in returns} - {(0, 0)} == {(1, -1), (-1, 1)}


def test_policy_bot_waits_where_nothing_else_is_legal():
    game = openspiel_game(ranks="KA", hand_size=2)
    bot = PolicyBot(0, np.random.default_rng(0), AgentPolicy(game, "greedy"))
    assert bot.step_with_policy(make_dealt_state(game, ("KAKA", "KKAA"))) == ([(WAIT, 1)], WAIT)


def test_structs_describe_the_state_and_hide_other_hands():
    state = make_dealt_state(openspiel_game(**TWO_RANKS), ("KKAA", "KAAK"))
    struct = state.action_to_struct(1, 26)
    assert json.loads(struct.to_json()) == {"action": 26, "description": "pair of A"}
    assert state.struct_to_actions(struct) == [state.string_to_action(1, "pair of A")] == [26]
    state.apply_actions([WAIT, 26])
    expected = {"holdings": ["KKAA", "KAAK"], "actions": [[WAIT, 26]], "history": state.history()}
    assert state.to_dict() == json.loads(state.to_json()) == expected
    seats = json.loads(state.to_observation_struct(0).to_json())["seats"]
    assert [(seat["hand"], seat["sets"]) for seat in seats] == [("KKA", []), (None, ["AA"])]


def test_policy_bot_plays_a_cfr_policy():
    game = pyspiel.convert_to_turn_based(openspiel_game(ranks="A", hand_size=2))
    solver = pyspiel.CFRPlusSolver(game)
    solver.evaluate_and_update_policy()
    bots = [PolicyBot(seat, np.random.default_rng(0), solver.average_policy()) for seat in range(2)]
    pyspiel.evaluate_bots(state := game.new_initial_state(), bots, 0)
    assert state.is_terminal()
