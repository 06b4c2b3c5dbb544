"""A Monte Carlo search agent: compiled rollouts from determinizations of its observation."""

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Actions, Masks, Observations, Records
from battle_pairs_env._util.checks import check_int
from battle_pairs_env.agents.base import OneHotAgent
from battle_pairs_env.agents.kernels import make_buffers, score_actions
from battle_pairs_env.agents.scripted import ScriptedAgent, make_script_records
from battle_pairs_env.cards import COPIES_PER_RANK, NUM_RANKS
from battle_pairs_env.core.bits import RANK_OFFSETS
from battle_pairs_env.core.state import COUNTDOWN_TICKS
from battle_pairs_env.observations.layout import SEAT_LAYOUT, get_observation_layout
from battle_pairs_env.policies.kernels.reading import SEAT_SIZE, SEATS_OFFSET
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.records import make_blank_game

#: An action must exceed the script's mean outcome by this many standard errors.
_MIN_STANDARD_ERRORS = 1.5


class SearchAgent(OneHotAgent):
    """Plays `patient`'s action, unless rollouts of `patient` show another to be clearly better.

    Each decision samples `worlds` determinizations, and tries every legal action in each.
    """

    def __init__(self, rules: Rules, seed: int | None = None, worlds: int = 200) -> None:
        super().__init__(rules, seed, "search")
        self.worlds = check_int("worlds", worlds, 2, 100_000)
        self._script = ScriptedAgent(rules, "patient")
        self._scripts = make_script_records([self._script])

    def choose(self, observations: Observations, masks: Masks) -> Actions:
        """Search from each row that has more than one legal action."""
        actions = self._script.choose(observations, masks)
        for row in np.flatnonzero(masks.sum(-1) > 1):
            outcomes = self._simulate_outcomes(observations[row])
            legal_actions = np.flatnonzero(masks[row])
            advantages = outcomes[:, legal_actions] - outcomes[:, [actions[row]]]
            margins = _MIN_STANDARD_ERRORS * advantages.std(0) / np.sqrt(self.worlds)
            lower_bounds = advantages.mean(0) - margins
            if lower_bounds.max() > 0:
                actions[row] = legal_actions[lower_bounds.argmax()]
        return actions

    def _simulate_outcomes(self, observation: Observations) -> NDArray[np.float64]:
        """Return one rollout's outcome for each of [worlds, actions]. Illegal actions get 0."""
        observed_game = _reconstruct_game(observation, self.rules)
        games = np.frombuffer(bytearray(observed_game.tobytes() * 2), observed_game.dtype)
        outcomes = np.zeros((self.worlds, self.rules.num_actions))
        seating, scratch = np.zeros(self.rules.num_players, np.intp), make_buffers(self.rules)
        score_actions(games, self.next_key(), seating, self._scripts, scratch, outcomes)
        return outcomes


def _reconstruct_game(observation: Observations, rules: Rules) -> Records:
    """Return a game record of the observed fields, with the observer in seat 0, to resample."""
    layout, game = get_observation_layout(rules.num_players, rules.fouls), make_blank_game(rules)
    seats = game["seats"][0]
    seat_rows = observation[SEATS_OFFSET:][: rules.num_players * SEAT_SIZE].reshape(-1, SEAT_SIZE)
    public_fields = {name: seat_rows[:, SEAT_LAYOUT[name]] for name in SEAT_LAYOUT}
    for name, values in public_fields.items():
        seats[name] = values @ (1 << RANK_OFFSETS[: values.shape[1]])  # rank counts, or a scalar
    game["stalled"] = observation[layout["stalled"]]
    hands, eyed = {0: observation[layout["hand"]]}, 0
    if rules.fouls:
        game["countdown"] = observation[layout["countdown"]]
        seats["eyeing"][0] = eyed = observation[layout.at("eyed_seat")] % rules.num_players
        seats["face_down"][0] = observation[layout.at("face_down")]
        if eyed:
            hands[eyed] = observation[layout["eyed_hand"]]
        if seats["face_down"][0]:
            del hands[0]
    # Observations hold no tick number. Resampling needs only whether a tick has passed since "go".
    has_started = game["stalled"][0] or (seats["last_size"].any() and not rules.fouls)
    game["ticks"] = COUNTDOWN_TICKS + 1 if has_started else 0
    for seat, hand in hands.items():
        seats["hand"][seat] = hand @ (1 << RANK_OFFSETS)
    visible_counts = public_fields["laid"].sum(0) + sum(hand.astype(int) for hand in hands.values())
    card_count = public_fields["laid"].sum() + seats["hand_count"].sum() + seats["pile_count"].sum()
    if (
        (observation * layout.scale > layout.high).any()
        or (visible_counts > np.bincount(rules.deck, minlength=NUM_RANKS)).any()
        or card_count != COPIES_PER_RANK * len(rules.ranks)
        or ((seats["pile_count"] > 0) & (seats["hand_count"] < rules.hand_size)).any()
        or any(hand.sum() != seats["hand_count"][seat] for seat, hand in hands.items())
    ):
        raise ValueError("the cards in this observation do not add up to a game under these rules")
    return game
