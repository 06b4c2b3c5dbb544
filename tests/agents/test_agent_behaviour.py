"""The built-in agents, user-defined agents, and the forms of input that all of them take."""

import numpy as np
import pytest
from engine_kit import RECORD_LAYOUTS, Table, parse_actions

from battle_pairs_env import Agent, BatchEnv, Game, Rules, load_agent
from battle_pairs_env.agents import SearchAgent

RULES = Rules()


def get_scripted_action(name, hand, rival_lay_down=None):
    """Return the agent's action with `hand`, after the rival's lay-down and a stalled tick."""
    deck = sorted("239KA" * 4)
    rival = rival_lay_down or ""
    for card in hand + rival:
        deck.remove(card)
    remaining_cards = "".join(deck)
    deal = f"{hand}{remaining_cards[: 10 - len(hand)]} {rival}{remaining_cards[10 - len(hand) :]}"
    table = Table(deal, len(hand)).play(*([f"- {rival_lay_down}"] if rival_lay_down else []), "- -")
    return load_agent(name, table.env.rules).act(table.observations["player_0"])


@pytest.mark.parametrize(
    ("name", "hand", "rival_laid", "expected"),
    [
        ("greedy", "222AA", None, "222"),
        ("greedy", "99AA", None, "AA"),
        ("greedy", "9999", None, "999"),
        ("greedy", "9AA", "99", "AA"),
        ("careful", "222AA", None, "222"),
        ("careful", "9999", None, "99"),
        ("careful", "9AAA", "99", "9"),
        ("careful", "99AA", "99", "99"),
        ("patient", "99AAAA", "99", "9"),
        ("patient", "22333AAAA", None, "AA"),
        ("patient", "22AAA", None, "AAA"),
        ("patient", "99KKAA", None, "99"),
    ],
)
def test_a_script_chooses_the_expected_lay_down(name, hand, rival_laid, expected):
    assert [get_scripted_action(name, hand, rival_laid)] == parse_actions(expected)


@pytest.fixture(scope="module", params=RECORD_LAYOUTS, ids=str)
def positions(request):
    """Rules, and observations and masks from all stages of random games."""
    num_players, fouls = request.param
    batch = BatchEnv(40, num_players=num_players, fouls=fouls, seed=0)
    steps = [batch.reset(), *(batch.step(batch.sample_actions()) for _ in range(30))]
    observations, masks = (np.concatenate([step[i] for step in steps]) for i in (0, 1))
    return batch.rules, np.concatenate(observations), np.concatenate(masks)


@pytest.mark.parametrize("name", ["greedy", "careful", "patient"])
def test_scripts_play_legally_and_wait_as_they_should(name, positions):
    rules, observations, masks = positions
    agent, rows = load_agent(name, rules), np.arange(len(masks))
    actions = agent.act(observations, masks)
    assert masks[rows, actions].all()
    waits = masks[:, 0] == 1 if name == "patient" else ~masks[:, 1:40].any(1)
    assert ((actions == 0) == waits).all()
    if name != "greedy":
        size, held = (actions + 12) // 13, observations[rows, (actions - 1) % 13]
        assert not ((size > 1) & (held == size + 1)).any()


@pytest.mark.parametrize("name", ["greedy", "careful", "patient"])
def test_scripts_commit_no_foul(name):
    batch = BatchEnv(100, num_players=3, fouls=True, seed=0, illegal_action="raise")
    step, agent = batch.reset(), load_agent(name, batch.rules)
    for _ in range(60):
        step = batch.step(agent.act(step))
        assert not step.cost.any()


def test_random_is_uniform_over_the_mask(positions):
    rules, observations, masks = positions
    agent, row = load_agent("random", rules, seed=0), masks.sum(1).argmax()
    uniform = masks[row] / masks[row].sum()
    assert agent.probabilities(observations[row], masks[row]) == pytest.approx(uniform)
    actions = agent.act(observations[[row] * 20_000], masks[[row] * 20_000])
    assert masks[row, actions].all()
    assert np.bincount(actions, minlength=len(uniform)) / 20_000 == pytest.approx(
        uniform, abs=0.013
    )


def measure_win_rate(first, second, games, rules=RULES):
    """Return the first agent's win rate, with each deal played from both seats."""
    batch = BatchEnv(games, rules=rules, seed=0, autoreset=False)
    step, is_first_agent = batch.reset(repeats=2), np.eye(2, dtype=bool)[np.arange(games) % 2]
    agents = [load_agent(agent, rules, seed) for seed, agent in enumerate((first, second))]
    while not step.done.all():
        actions = agents[1].act(step)
        actions[is_first_agent] = agents[0].act(
            step.observation[is_first_agent], step.action_mask[is_first_agent]
        )
        step = batch.step(actions)
    return step.result.share[is_first_agent].mean()


@pytest.mark.parametrize(("name", "expected_win_rate"), [("greedy", 0.19), ("patient", 0.92)])
def test_win_rate_against_random(name, expected_win_rate):
    assert measure_win_rate(name, "random", 6000) == pytest.approx(expected_win_rate, abs=0.025)


@pytest.mark.slow
def test_search_beats_patient_on_house():
    rules = Rules.of("house")
    assert measure_win_rate(SearchAgent(rules, worlds=30), "patient", 400, rules) > 0.54


def test_search_plays_legally_with_fouls():
    batch = BatchEnv(6, num_players=3, fouls=True, seed=0, illegal_action="raise")
    step, agent = batch.reset(), SearchAgent(batch.rules, seed=0, worlds=4)
    for _ in range(30):
        assert np.take_along_axis(step.action_mask, agent.act(step)[..., None], -1).all()
        step = batch.step(batch.sample_actions())


def test_search_refuses_a_hand_that_its_pile_would_have_filled():
    batch = BatchEnv(1, seed=0)
    step = batch.reset()
    step.observation[0, 0, batch.layout.at("seat_1.hand_count")] -= 1
    step.observation[0, 0, batch.layout.at("seat_1.pile_count")] += 1
    with pytest.raises(ValueError, match="do not add up"):
        load_agent("search", batch.rules).act(step)


def test_search_refuses_inconsistent_card_counts():
    observation = Game(variant="mini", deal=["99KKAA"] * 2).observation(0)
    with pytest.raises(ValueError, match="do not add up"):
        load_agent("search", RULES).act(observation)


def test_every_form_of_input_gives_the_same_actions():
    batch = BatchEnv(6, seed=0)
    step, agent = batch.reset(), load_agent(" Greedy ", batch.rules)
    actions, features = agent.act(step), batch.features(step.observation)
    assert (actions.shape, actions.dtype) == ((6, 2), np.int64)
    for observations in (step.observation, features, features.astype(float), features.tolist()):
        for masks in (step.action_mask, step.action_mask == 1, step.action_mask.astype("f4")):
            assert (agent.act(observations, masks) == actions).all()
    assert (agent.act({"observation": features, "action_mask": step.action_mask}) == actions).all()
    assert (agent.act(step.observation[:, 1], step.action_mask[:, 1]) == actions[:, 1]).all()
    assert agent.act(step.observation[:0], step.action_mask[:0]).shape == (0, 2)
    assert (agent.probabilities(step) == np.eye(40)[actions]).all()
    single_action = agent.act(batch.game(3).observation(1))
    assert (type(single_action), single_action) == (int, actions[3, 1])
    assert not agent.act(step, step.action_mask * np.eye(40)[0]).any()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (lambda observations, mask: ({"player_0": observations},), "one seat's"),
        (lambda observations, mask: (observations,), "needs its mask"),
        (lambda observations, mask: (observations[:-1], mask), "holds 144 numbers"),
        (lambda observations, mask: (observations, mask[:-1]), "shape"),
        (lambda observations, mask: (observations, mask * 0), "at least one action"),
        (lambda observations, mask: (observations - observations.mean(), mask), "normalised"),
        (lambda observations, mask: (observations * np.nan, mask), "no game gives"),
    ],
)
def test_invalid_input_is_refused(arguments, expected_message):
    game = Game(num_players=4, seed=0)
    with pytest.raises(ValueError, match=expected_message):
        load_agent("patient", game.rules).act(*arguments(*game.observation(0).values()))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "g", "u1", "i2", ">i4", "u8"])
def test_observations_of_any_dtype_and_order_give_the_same_policy(dtype):
    batch = BatchEnv(5, seed=0)
    batch.reset()
    step, agent = batch.step(batch.sample_actions()), load_agent("champion", batch.rules)
    observations = (
        batch.features(step.observation) if np.dtype(dtype).kind == "f" else step.observation
    )
    converted = (np.asfortranarray(array, dtype) for array in (observations, 2 * step.action_mask))
    assert np.array_equal(agent.probabilities(*converted), agent.probabilities(step))


@pytest.mark.parametrize("value", [-0.5, 0.25, 2.5, 128.0, np.inf, 1 + 1e-12, -1, 5, 256, 2**32])
def test_one_impossible_number_in_a_batch_is_refused(value):
    batch = BatchEnv(5, seed=0)
    step = batch.reset()
    observations = (
        batch.features(step.observation) if isinstance(value, float) else step.observation
    )
    observations = observations.astype(type(value))
    observations[-1, -1, 0] = value
    with pytest.raises(ValueError, match="no game gives"):
        load_agent("patient", batch.rules).act(observations, step.action_mask)


def test_compact_observations_cast_to_floats_are_not_mistaken_for_features():
    batch = BatchEnv(2, num_players=4, seed=0)
    step = batch.reset()
    with pytest.raises(ValueError, match=r"BatchEnv\.features"):
        load_agent("patient", batch.rules).act(step.observation.astype("f4"), step.action_mask)


def test_a_seed_fixes_an_agents_choices():
    step = BatchEnv(100, seed=0).reset()
    first, same, other = (load_agent("random", RULES, seed).act(step) for seed in (0, 0, 1))
    assert (first == same).all()
    assert (first != other).any()


def test_a_function_gets_one_seats_dict_and_returns_an_action_or_probabilities():
    batch, observations = BatchEnv(3, seed=0), []
    step = batch.reset()

    def choose_highest(observation):
        observations.append(observation)
        return observation["action_mask"].nonzero()[0][-1]

    expected = 39 - step.action_mask[..., ::-1].argmax(-1)
    assert (load_agent(choose_highest, RULES).act(step) == expected).all()
    assert (observations[3]["observation"] == batch.game(1).observation(1)["observation"]).all()
    uniform = load_agent(lambda o: list(o["action_mask"] / o["action_mask"].sum()), RULES)
    assert uniform.probabilities(step) == pytest.approx(
        load_agent("random", RULES).probabilities(step)
    )


@pytest.mark.parametrize(
    ("result", "expected_message"),
    [
        (40, "from 0 to 39"),
        (None, "whole number"),
        ([1 / 41] * 41, "one action or 40 probabilities"),
        (np.ones((1, 40)) / 40, "one action or 40 probabilities"),
        (np.ones(40), "sum to 1"),
        (np.full(40, np.nan), "sum to 1"),
    ],
)
def test_an_invalid_result_of_a_function_is_refused(result, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        load_agent(lambda observation: result, RULES).act(Game(seed=0).observation(0))


def test_a_subclass_needs_only_a_policy():
    class Lowest(Agent):
        def policy(self, observations, masks):
            return np.eye(40)[masks.argmax(-1)]

    agent = Lowest(RULES)
    assert load_agent(agent, RULES) is agent
    assert not agent.act(BatchEnv(5, seed=0).reset()).any()
    with pytest.raises(ValueError, match="num_players: 2, not 3"):
        load_agent(agent, Rules(3))


@pytest.mark.parametrize(
    ("agent", "rules", "expected_message"),
    [
        ("pateint", RULES, "neither an agent .*patient"),
        ("", RULES, "neither"),
        (None, RULES, "a name, a path"),
        ("patient", "classic", "must be a Rules"),
    ],
)
def test_an_invalid_agent_or_rules_argument_is_refused(agent, rules, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        load_agent(agent, rules)
