"""Invalid input raises an error that names the cause, and leaves the state unchanged."""

import copy

import numpy as np
import pytest
from engine_kit import to_builtin_values

from battle_pairs_env import (
    BatchEnv,
    Game,
    Rules,
    battle_pairs_v0,
    describe_action,
    describe_observation,
)

DEAL = ["99TTAA", "9T9ATA"]
SMALL = {"ranks": "9TA", "hand_size": 4}
ENV_FACTORIES = [battle_pairs_v0.parallel_env, battle_pairs_v0.env, lambda **k: BatchEnv(2, **k)]
INVALID_ACTIONS = [
    -1,
    40,
    256,
    2**64,
    1.5,
    14.0,
    float("nan"),
    None,
    "14",
    True,
    [0],
    np.array([0]),
]


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "num_players": [1, 5, 2.0, "2", None, True],
        "lay_off_on_own": ["false", 1, None],
        "fouls": ["no", 0.5],
        "scoring": ["rank", None],
        "ranks": ["", "99K", "9X", "1", 9, ["9"], "9" * 10**6],
        "hand_size": [0, 27, 4.5],
        "catch_probability": [-0.1, 1.1, float("nan"), "half", True],
        "variant": ["huose", None],
        "rules": ["classic", 2],
        "reward": ["sparse", 1],
        "shaping_weight": [-1, float("inf")],
        "shaping_gamma": [1.01, None],
        "illegal_action": ["ignore"],
    }.items(),
)
def test_invalid_setting_error_names_the_setting(name, values):
    for make_env in ENV_FACTORIES:
        for value in values:
            with pytest.raises(ValueError, match=name) as error:
                make_env(**{name: value})
            assert len(str(error.value)) < 200


@pytest.mark.parametrize(
    ("kwargs", "expected_message"),
    [
        ({"ranks": "9KA"}, "hand_size, with 12 cards among 2 players.* 1 to 6, not 9"),
        ({"variant": "mini", "num_players": 4}, "hand_size.* 1 to 3, not 4"),
        ({"rules": Rules(), "fouls": True}, "either rules or fouls"),
    ],
)
def test_inconsistent_settings_are_rejected(kwargs, expected_message):
    for make_env in (*ENV_FACTORIES, Game):
        with pytest.raises(ValueError, match=expected_message):
            make_env(**kwargs)


def test_unknown_setting_raises_type_error_with_a_suggestion():
    for make_env in (*ENV_FACTORIES, Game):
        with pytest.raises(TypeError, match="did you mean num_players"):
            make_env(num_player=3)


@pytest.mark.parametrize("rules", [None, Rules()])
def test_game_rejects_env_only_settings(rules):
    with pytest.raises(TypeError, match="illegal_action"):
        Game(rules, illegal_action="raise")


@pytest.mark.parametrize(
    ("name", "value"),
    [("observation_mode", "box"), ("render_mode", "3d"), ("render_seat", 2), ("max_cycles", 0)],
)
def test_pettingzoo_env_rejects_invalid_arguments(name, value):
    with pytest.raises(ValueError, match=name):
        battle_pairs_v0.env(**{name: value})


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "num_games": [0, -1, 10**15, 2.5, None],
        "threads": [0, 10**6],
        "seed": [-1, 0.5, "0"],
        "copy": ["False"],
        "autoreset": [None],
        "device": ["tpu"],
    }.items(),
)
def test_batch_env_rejects_invalid_arguments(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            BatchEnv(**{"num_games": 2, name: value})


def test_settings_are_normalised_for_case_and_separators():
    rules = Rules.of(" Mini ", ranks="a, 10,9", scoring="Per-Rank", num_players=np.int64(2))
    assert rules == Rules(**SMALL, scoring="per_rank")


@pytest.mark.parametrize(
    "deal",
    [
        ["99ttaa", "9t9ata"],
        ("9 9 10 10 A A", "9,10,9,a,T,A"),
        ["991010AA", "\ufeff 9T9A\tTA\r\n"],
    ],
)
def test_deals_are_normalised_for_case_and_separators(deal):
    assert Game(**SMALL, deal=deal).hands_and_piles() == [("99TT", "AA"), ("99TA", "TA")]


@pytest.mark.parametrize(
    ("seed", "options", "expected_message"),
    [
        (1, {"deal": "99TTAA9T9ATA"}, "list of 2 strings"),
        (1, {"deal": DEAL[:1]}, "list of 2 strings"),
        (1, {"deal": [DEAL[0], None]}, "seat 1 must be a string"),
        (1, {"deal": [DEAL[0], "9T9AT?"]}, r"seat 1 holds '\?'"),
        (1, {"deal": [DEAL[0], "9T9AT"]}, "lacks A"),
        (1, {"deal": [DEAL[0], "9T9ATK"]}, "lacks A and has extra K"),
        (1, {"deal": ["99TTAA9T", "9ATA"]}, "evenly"),
        (1, {"deal": [DEAL[0], "9" * 10**6]}, "limit"),
        (1, DEAL, "options must be a dict"),
        (-1, {"deal": DEAL}, "seed"),
    ],
)
def test_invalid_reset_preserves_state(seed, options, expected_message):
    env = battle_pairs_v0.env(**SMALL)
    env.reset(0, {"deal": DEAL})
    env.step(21)
    clone = copy.deepcopy(env)
    with pytest.raises(ValueError, match=expected_message):
        env.reset(seed, options)
    for advance in (lambda aec_env: aec_env.step(0), lambda aec_env: aec_env.reset()):
        advance(env), advance(clone)
        assert (env.state() == clone.state()).all()


@pytest.mark.parametrize("action", [*INVALID_ACTIONS, 39], ids=repr)
def test_invalid_action_error_names_the_seat_and_preserves_state(action):
    kwargs = SMALL | {"illegal_action": "raise"}
    parallel, aec = battle_pairs_v0.parallel_env(**kwargs), battle_pairs_v0.env(**kwargs)
    for env in (parallel, aec):
        env.reset(0, {"deal": DEAL})
    before = parallel.game.record.tobytes()
    with pytest.raises(ValueError, match="player_1") as error:
        parallel.step({"player_0": 21, "player_1": action})
    assert repr(action) in str(error.value)
    assert parallel.game.record.tobytes() == before

    for agent in aec.possible_agents:
        with pytest.raises(ValueError, match=agent):
            aec.step(action)
        assert aec.agent_selection == agent
        aec.step(21)
    parallel.step({"player_0": 21, "player_1": 21})
    assert (aec.state() == parallel.state()).all()


@pytest.mark.parametrize(
    ("actions", "expected_message"),
    [
        ({"player_0": 0}, "player_1 has no action"),
        ({}, "player_0 has no action"),
        ({"player_0": 0, "player_1": 0, "player_2": 7}, r"'player_2' \(action 7\) is not a seat"),
        ({0: 0, 1: 0}, "is not a seat"),
        ([0, 0], "must be a dict"),
        (np.zeros(2, int), "must be a dict"),
        (None, "must be a dict"),
    ],
)
def test_missing_and_unknown_seats_are_rejected(actions, expected_message):
    env = battle_pairs_v0.parallel_env()
    env.reset(seed=0)
    with pytest.raises(ValueError, match=expected_message):
        env.step(actions)
    assert env.game.ticks == 0


@pytest.mark.parametrize(
    "integer_type", [int, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.array]
)
def test_actions_accept_any_integer_type(integer_type):
    env, game = battle_pairs_v0.parallel_env(**SMALL), Game(**SMALL, deal=DEAL)
    env.reset(options={"deal": DEAL})
    env.step({"player_1": integer_type(0), "player_0": integer_type(21)})
    game.step([integer_type(21), integer_type(0)])
    assert env.game.view(0).seats[0].sets == game.view(0).seats[0].sets == ("99",)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        *(
            (lambda game, a=action: game.step([0, a]), "action of seat 1")
            for action in INVALID_ACTIONS
        ),
        (lambda game: game.step([0]), "must list 2"),
        (lambda game: game.step({0: 0, 1: 0}), "must list 2"),
        (lambda game: game.step([0, 0], [True]), "caught must list 2"),
        (lambda game: game.step([0, 0], [0.5, 0.5]), "caught must be True or False"),
        (lambda game: game.legal_actions(2), "seat"),
        (lambda game: game.observation(-1), "seat"),
        (lambda game: game.describe("player_0"), "seat"),
        (lambda game: game.resample(None), "seat"),
        (lambda game: game.resample(0, 2**64), "seed"),
        (lambda game: describe_action(136), "action"),
        (lambda game: describe_observation(game.observation(0), "classic"), "must be a Rules"),
        (lambda game: describe_observation(game.observation(0), Rules(3)), "holds 112 numbers"),
        (lambda game: describe_observation({"player_0": 0}, game.rules), "one seat's"),
        (lambda game: describe_observation(game.observations()[0], game.rules), "one seat's"),
        (lambda game: describe_observation(np.full(80, 99, "u1"), game.rules), "no game gives"),
    ],
)
def test_invalid_game_call_preserves_state(call, expected_message):
    game = Game(seed=0)
    before = game.record.tobytes()
    with pytest.raises(ValueError, match=expected_message):
        call(game)
    assert game.record.tobytes() == before


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda batch: batch.step(np.zeros(3, int)), r"shape \(3, 2\)"),
        (lambda batch: batch.step(np.zeros((2, 3), int)), r"not \(2, 3\)"),
        (lambda batch: batch.step([[0, 0], [0], [0, 0]]), "shape"),
        (lambda batch: batch.step(None), "shape"),
        (lambda batch: batch.step(np.zeros((3, 2))), "integer dtype, not float64"),
        (lambda batch: batch.step(np.zeros((3, 2), bool)), "integer dtype"),
        (lambda batch: batch.step([[0, None]] * 3), "integer dtype"),
        (lambda batch: batch.step([[0, 0], [0, 0], [0, 40]]), "seat 1 in game 2.*40"),
        (lambda batch: batch.step([[0, 0], [-256, 0], [0, 0]]), "seat 0 in game 1.*-256"),
        (lambda batch: batch.step(np.full((3, 2), 2**63, np.uint64)), "seat 0 in game 0"),
        (lambda batch: batch.step([[0, 0], [0, 1], [0, 0]]), "single 2.*seat 1 in game 1"),
        (lambda batch: batch.reset(seed=1, repeats=4), "repeats"),
        (lambda batch: batch.reset(seed=-1), "seed"),
        (lambda batch: batch.game(3), "index"),
        (lambda batch: batch.features(np.zeros((3, 79), np.uint8)), "rows of 80"),
        (lambda batch: batch.features(np.zeros((3, 80), np.float32)), "uint8"),
    ],
)
def test_invalid_batch_call_preserves_state(call, expected_message):
    batch = BatchEnv(3, seed=0, illegal_action="raise")
    batch.reset()
    clone = copy.deepcopy(batch)
    with pytest.raises(ValueError, match=expected_message):
        call(batch)
    assert to_builtin_values(batch.step(batch.sample_actions())) == to_builtin_values(
        clone.step(clone.sample_actions())
    )
    assert to_builtin_values(batch.reset()) == to_builtin_values(clone.reset())


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda actions: actions.astype(np.uint8),
        lambda actions: actions.astype(">i4"),
        lambda actions: actions.repeat(2, 0)[::2],
    ],
)
def test_batch_accepts_any_integer_array(convert):
    batch, clone = BatchEnv(9, seed=0), BatchEnv(9, seed=0)
    batch.reset(), clone.reset()
    actions = batch.sample_actions()
    assert to_builtin_values(batch.step(convert(actions))) == to_builtin_values(clone.step(actions))


def test_calls_without_an_active_game_raise_runtime_error():
    parallel, aec, batch = (make_env(hand_size=1) for make_env in ENV_FACTORIES)
    finished = Game(hand_size=1)
    finished.step([0, 0])
    calls = [
        lambda: parallel.step({"player_0": 0, "player_1": 0}),
        lambda: aec.step(0),
        aec.last,
        lambda: finished.step([0, 0]),
    ]
    before_reset = [parallel.state, aec.state, batch.state, batch.sample_actions]
    for call in [*calls, *before_reset, lambda: aec.observe("player_0"), lambda: batch.step(0)]:
        with pytest.raises(RuntimeError, match="reset"):
            call()

    parallel.reset(), aec.reset()
    calls[0](), aec.step(0), aec.step(0)
    with pytest.raises(ValueError, match="player_0 must give None"):
        aec.step(0)
    aec.step(None), aec.step(None)
    for call in calls:
        with pytest.raises(RuntimeError, match="reset"):
            call()
