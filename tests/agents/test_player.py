"""A `Player` gives a recurrent agent the state of its seat and game, or refuses the call."""

import numpy as np
import pytest

from battle_pairs_env import BatchEnv, Game, Player, RecurrentAgent, Rules

ALL_RULES = [
    Rules(),
    Rules.of("mini"),
    Rules.of("house", num_players=4),
    Rules.of("fouls"),
    Rules.of("mini", fouls=True, catch_probability=0.1),
    Rules.of("house", fouls=True, num_players=3),
]
DISCONTINUITY = "does not follow the previous"


class TickCounter(RecurrentAgent):
    """Plays at random. Its state is the number of ticks since the deal."""

    def initial_state(self, rows):
        return np.zeros(rows, int)

    def policy(self, observations, masks, state):
        self.last_state = state.copy()
        return masks / masks.sum(1, keepdims=True), state + 1


@pytest.mark.parametrize("rules", ALL_RULES)
@pytest.mark.parametrize("as_arrays", [False, True])
def test_the_state_is_reset_at_every_deal_and_only_then(rules, as_arrays):
    batch, agent = BatchEnv(200, rules=rules, seed=0, copy=False), TickCounter(rules, seed=0)
    player, rng = Player(agent), np.random.default_rng(0)
    for tick_count in (1, 5, 120, 3):
        step, expected = batch.reset(), np.zeros(200, int)
        for _ in range(tick_count):
            actions = player.act(*step[:2]) if as_arrays else player.act(step)
            assert (agent.last_state == expected.repeat(rules.num_players)).all()
            # Some masked actions too, which the engine replaces.
            arbitrary = rng.integers(rules.num_actions, size=actions.shape)
            step = batch.step(np.where(rng.random(actions.shape) < 0.1, arbitrary, actions))
            expected = np.where(step.done, 0, expected + 1)


@pytest.mark.parametrize("rules", ALL_RULES)
def test_finished_games_are_accepted_without_autoreset(rules):
    batch = BatchEnv(200, rules=rules, seed=0, autoreset=False)
    player, step = Player(agent := TickCounter(rules, seed=0)), batch.reset()
    for _ in range(110):
        step = batch.step(player.act(*step[:2]))
    assert step.done.all()
    assert (agent.last_state == 109).all()


@pytest.mark.parametrize("rules", ALL_RULES)
def test_one_player_serves_one_seat_over_several_deals(rules):
    game, agents = Game(rules, seed=0), [TickCounter(rules, 0) for _ in range(rules.num_players)]
    players = [Player(agent) for agent in agents]
    for _ in range(3):
        game.reset()
        while not game.done:
            actions = [player.act(game.observation(seat)) for seat, player in enumerate(players)]
            assert agents[0].last_state == game.ticks
            game.step(actions)


@pytest.mark.parametrize("rules", ALL_RULES)
def test_one_player_for_all_seats_is_refused_on_the_second_tick(rules):
    seats = range(rules.num_players)
    for seed in range(50):
        game, player = Game(rules, seed=seed), Player(TickCounter(rules, seed))
        game.step([player.act(game.observation(seat)) for seat in seats])
        if not game.done:
            with pytest.raises(ValueError, match=DISCONTINUITY):
                [player.act(game.observation(seat)) for seat in seats]


@pytest.mark.parametrize("misuse", ["repeated tick", "missed tick", "other batch"])
def test_a_discontinuity_is_refused_and_leaves_the_state_unchanged(misuse):
    batch, other_batch = BatchEnv(32, seed=0), BatchEnv(32, seed=1)
    steps, other_steps = (
        [env.reset(), *(env.step(env.sample_actions()) for _ in range(3))]
        for env in (batch, other_batch)
    )
    player = Player(agent := TickCounter(batch.rules))
    player.act(steps[0])
    player.act(steps[1])
    invalid_step = {
        "repeated tick": steps[1],
        "missed tick": steps[3],
        "other batch": other_steps[2],
    }[misuse]
    with pytest.raises(ValueError, match=rf"at index \(\d+, \d\) {DISCONTINUITY}"):
        player.act(invalid_step)
    player.act(steps[2])
    assert agent.last_state.max() == 2


@pytest.mark.parametrize("games", [None, np.arange(32), np.ones(32, bool)])
def test_after_reset_a_player_joins_games_in_progress(games):
    batch = BatchEnv(32, seed=0)
    player = Player(agent := TickCounter(batch.rules))
    batch.step(player.act(batch.reset()))
    player.reset(games)
    player.act(batch.step(batch.sample_actions()))
    assert not agent.last_state.any()
