"""The deal as a sequence of explicit chance events."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations, pairwise
from math import comb

from battle_pairs_env.cards import COPIES_PER_RANK, RANKS
from battle_pairs_env.rules import Rules

#: By outcome id: the probability, a description and the next deal.
type Outcomes = dict[int, tuple[float, str, Deal]]


@dataclass(frozen=True)
class Deal:
    """A deal in progress. An event that has only one outcome is skipped.

    The first event picks the seats that get a spare card. Each seat then gets its hand, as a count
    per rank so that card order adds no histories, and its pile, card by card from the top.
    """

    rules: Rules
    #: The number of cards that each seat receives. Empty before the first event.
    sizes: tuple[int, ...] = ()
    #: The cards so far: each seat's hand and pile in turn.
    cards: str = ""
    #: The index into `rules.ranks` of the next rank of the hand being dealt.
    rank_index: int = 0

    @classmethod
    def start(cls, rules: Rules) -> Deal:
        return cls(rules)._skip_deterministic()

    @property
    def holdings(self) -> list[str]:
        """Each seat's cards so far."""
        return [self.cards[start:end] for start, end in pairwise(accumulate(self.sizes, initial=0))]

    @cached_property
    def outcomes(self) -> Outcomes:
        """The next event's outcomes. Empty once the deal is complete."""
        if not self.sizes:
            return self._list_size_outcomes()
        for seat, (holding, size) in enumerate(zip(self.holdings, self.sizes, strict=True)):
            if len(holding) < self.rules.hand_size:
                return self._list_hand_outcomes(seat, self.rules.hand_size - len(holding))
            if len(holding) < size:
                return self._list_pile_outcomes(seat)
        return {}

    def apply_outcome(self, outcome: int) -> Deal:
        """Return the deal at the event after this one."""
        # Copy, or this deal's cached `outcomes` would keep every later deal in memory.
        return replace(self.outcomes[outcome][2])._skip_deterministic()

    def find_outcome(self, sizes: tuple[int, ...], cards: str) -> int:
        """Return the outcome that leads to the complete deal with these `sizes` and `cards`."""
        deals = {outcome: deal for outcome, (*_, deal) in self.outcomes.items()}
        # In a hand, every count up to the true one gives a prefix.
        return max(i for i in deals if deals[i].sizes == sizes and cards.startswith(deals[i].cards))

    def _skip_deterministic(self) -> Deal:
        return self.apply_outcome(*self.outcomes) if len(self.outcomes) == 1 else self

    def _add_cards(self, cards: str, rank_index: int = 0) -> Deal:
        return Deal(self.rules, self.sizes, self.cards + cards, rank_index)

    def _count_undealt(self, rank: str) -> int:
        return COPIES_PER_RANK - self.cards.count(rank)

    def _list_size_outcomes(self) -> Outcomes:
        seats = range(self.rules.num_players)
        min_size, spare_count = divmod(len(self.rules.deck), len(seats))
        spare_seats = combinations(seats, spare_count)
        splits = [tuple(min_size + (seat in group) for seat in seats) for group in spare_seats]
        return {
            index: (1 / len(splits), f"the seats get {sizes} cards", replace(self, sizes=sizes))
            for index, sizes in enumerate(splits)
        }

    def _list_hand_outcomes(self, seat: int, missing: int) -> Outcomes:
        """Return the hypergeometric distribution of the next rank's count among `missing` cards."""
        rank, *later_ranks = list(self.rules.ranks[self.rank_index :])
        copies, rest = self._count_undealt(rank), sum(map(self._count_undealt, later_ranks))
        return {
            count: (
                comb(copies, count) * comb(rest, missing - count) / comb(copies + rest, missing),
                f"player_{seat} holds {count} of {rank}",
                self._add_cards(rank * count, 0 if count == missing else self.rank_index + 1),
            )
            for count in range(max(0, missing - rest), min(copies, missing) + 1)
        }

    def _list_pile_outcomes(self, seat: int) -> Outcomes:
        undealt_count = sum(self.sizes) - len(self.cards)
        return {
            RANKS.index(rank): (
                self._count_undealt(rank) / undealt_count,
                f"{rank} is next in the pile of player_{seat}",
                self._add_cards(rank),
            )
            for rank in self.rules.ranks
            if self._count_undealt(rank)
        }
