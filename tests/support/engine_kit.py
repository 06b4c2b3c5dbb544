"""What the engine's tests share: strategies, a table to play examples on, and comparisons."""

import numpy as np
from hypothesis import strategies as st
from oracle import ACTIONS, RANKS

from battle_pairs_env import Rules, battle_pairs_v0, read_observation

#: Each (players, fouls) pair is compiled separately, so only the oracle's tests try all six.
RECORD_LAYOUTS = [(2, False), (3, True), (4, False)]
SEEDS = st.integers(0, 2**32)

_IDS = {cards: action for action, (kind, cards) in enumerate(ACTIONS) if cards}
_IDS |= {"-": 0, "ere": 40, "draw": 41, "eye1": 42, "eye2": 43, "eye3": 44}


def parse_actions(action_text):
    """Return the action ids for text such as "- 9 KK 99AA eye1", where "-" is a wait."""
    return [_IDS[word] for word in action_text.split()]


@st.composite
def draw_rules(draw, num_players, fouls):
    """Draw rules for these players: the full deck, or a small one, which has more endings."""
    some_ranks = st.sets(st.sampled_from(RANKS), min_size=1, max_size=6).map("".join)
    ranks = draw(st.just(RANKS) | some_ranks)
    cards_per_seat = 4 * len(ranks) // num_players
    return Rules(
        num_players,
        lay_off_on_own=draw(st.booleans()),
        scoring=draw(st.sampled_from(["per_lay_down", "per_rank"])),
        ranks=ranks,
        hand_size=cards_per_seat + 1 - draw(st.integers(1, cards_per_seat)),
        fouls=fouls,
        catch_probability=draw(st.sampled_from([0, 0.3, 1])),
        goal=draw(st.sampled_from(["win", "win", "together"])),
    )


def make_random_deal(rules, rng):
    """Return a deal. One in three is grouped by rank, so that four of a kind is common."""
    cards = rng.sample(list(rules.ranks * 4), 4 * len(rules.ranks))
    if rng.random() < 1 / 3:
        cards.sort(key=cards[:].index)
    num_players = rules.num_players
    deal = [
        cards[len(cards) * i // num_players : len(cards) * (i + 1) // num_players]
        for i in range(num_players)
    ]
    return ["".join(holding) for holding in rng.sample(deal, num_players)]


def sample_legal_actions(infos, rng):
    """Return a random legal action for each seat of a parallel environment."""
    return {
        agent: rng.choice(np.flatnonzero(info["action_mask"]).tolist())
        for agent, info in infos.items()
    }


def to_builtin_values(value):
    """Convert the arrays in nested results to lists, so that `==` compares them."""
    if isinstance(value, dict):
        return {key: to_builtin_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_builtin_values(item) for item in value]
    value = getattr(value, "table", value)
    return value.tolist() if isinstance(value, np.ndarray) else value


class Table:
    """A parallel environment on a fixed deal, with actions as text. The deal decides the deck."""

    def __init__(self, deal, hand_size, **settings):
        deal = deal.split()
        ranks = "".join(set("".join(deal)))
        self.env = battle_pairs_v0.parallel_env(
            num_players=len(deal), ranks=ranks, hand_size=hand_size, **settings
        )
        self.observations, infos = self.env.reset(seed=0, options={"deal": deal})
        self.infos = list(infos.values())

    def play(self, *ticks):
        for action_text in ticks:
            actions = dict(zip(self.env.agents, parse_actions(action_text), strict=True))
            self.observations, rewards, _, _, infos = self.env.step(actions)
            self.rewards, self.infos = list(rewards.values()), list(infos.values())
        return self

    def get_view(self, seat=0):
        return read_observation(self.observations[f"player_{seat}"], self.env.rules)

    def get_seat(self, seat):
        return self.get_view(seat).seats[0]

    def has_legal_actions(self, seat, action_text):
        """Whether the seat's mask allows these actions and no others."""
        return np.flatnonzero(self.infos[seat]["action_mask"]).tolist() == sorted(
            parse_actions(action_text)
        )

    def get_final_info(self, key):
        return [info[key] for info in self.infos]

    @property
    def points(self):
        return [seat.points for seat in self.get_view().seats]

    @property
    def ending(self):
        return self.infos[0].get("ending")
