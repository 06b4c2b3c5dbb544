"""Battle Pairs written a second time, as plainly as possible, to check the engine against.

It imports nothing from the package. Cards are characters, hands are lists, and nothing is cached.
"""

from collections import Counter
from dataclasses import dataclass, field

RANKS = "23456789TJQKA"
FOULS = ["ere_cards", "quick_handing", "maxed_out", "eyeing_cards", "doubling_up"]

# Each action id as (kind, cards laid or seat offset).
ACTIONS = [("wait", "")]
ACTIONS += [("lay", rank * size) for size in (1, 2, 3) for rank in RANKS]
ACTIONS += [("ere_cards", ""), ("maxed_out", "")]
ACTIONS += [("eyeing_cards", seat_offset) for seat_offset in (1, 2, 3)]
ACTIONS += [("doubling_up", a * 2 + b * 2) for i, a in enumerate(RANKS) for b in RANKS[i:]]


def get_rank_value(rank):
    return 15 if rank == "A" else 10 if rank in "TJQK" else 5


def count_by_rank(cards):
    return [cards.count(rank) for rank in RANKS]


@dataclass
class Seat:
    hand: list
    pile: list
    face_down: bool
    sets: list = field(default_factory=list)  # the cards of its own pairs and triplets
    singles: list = field(default_factory=list)  # the cards it laid on other seats' sets
    broken_rules: int = 0
    blitz: bool = False
    committed: Counter = field(default_factory=Counter)
    caught: Counter = field(default_factory=Counter)
    just_laid: str = ""
    just_caught: str | None = None
    just_eyed: int = 0

    def get_laid_cards(self):
        return self.sets + self.singles

    def is_out(self):
        return not self.hand and not self.pile


class Oracle:
    def __init__(
        self, deal, hand_size, lay_off_on_own=False, scoring="per_lay_down", fouls=False, goal="win"
    ):
        self.together = goal == "together"
        self.deal = deal
        self.hand_size = hand_size
        self.lay_off_on_own = lay_off_on_own
        self.scoring = scoring
        self.fouls = fouls
        self.seats = [Seat(list(d[:hand_size]), list(d[hand_size:]), fouls) for d in deal]
        self.countdown = 3 if fouls else 0
        self.stalled = False
        self.ticks = 0
        self.ending = None
        self.winners = []

    def get_other_seats(self, seat):
        return [other for other in self.seats if other is not seat]

    def list_lay_downs(self, seat):
        set_owners = self.seats if self.lay_off_on_own else self.get_other_seats(seat)
        return [
            action
            for action, (kind, cards) in enumerate(ACTIONS[:40])
            if kind == "lay"
            and seat.hand.count(cards[0]) >= len(cards)
            and (len(cards) > 1 or any(cards in owner.sets for owner in set_owners))
        ]

    def must_play(self, seat):
        return not self.ending and self.stalled and bool(self.list_lay_downs(seat))

    def list_legal_actions(self, seat):
        if self.ending:
            return [0]
        if self.countdown:
            return [0, 40] if seat.face_down else [0, *self.list_lay_downs(seat)]
        if self.must_play(seat):
            return self.list_lay_downs(seat)
        legal = [0, *self.list_lay_downs(seat)]
        for action, (kind, argument) in enumerate(ACTIONS if self.fouls else []):
            if (
                (kind == "maxed_out" and seat.pile)
                or (kind == "eyeing_cards" and argument < len(self.seats))
                or (
                    kind == "doubling_up"
                    and all(seat.hand.count(c) >= argument.count(c) for c in argument)
                )
            ):
                legal.append(action)
        return legal

    def step(self, actions, caught):
        """Play a tick. `caught` says for each seat whether a foul of its would be caught."""
        legal = [self.list_legal_actions(seat) for seat in self.seats]
        for seat, action, allowed, is_caught in zip(
            self.seats, actions, legal, caught, strict=True
        ):
            if action not in allowed:
                seat.broken_rules += 1
                action = min(allowed)
            self.apply_action(seat, action, is_caught)
        counting_down = self.countdown > 0
        self.countdown = max(0, self.countdown - 1)
        if self.countdown == 0:
            for seat in self.seats:
                seat.face_down = False
        self.stalled = not counting_down and not any(seat.just_laid for seat in self.seats)
        self.ticks += 1

        out = [seat for seat in self.seats if seat.is_out()]
        for seat in out:
            seat.blitz = not any(other.get_laid_cards() for other in self.get_other_seats(seat))
        if out:
            self.end_game("out" if len(out) == 1 else "dead_heat", out)
        elif not counting_down and not any(self.list_lay_downs(seat) for seat in self.seats):
            self.end_game("blocked", self.seats)

    def apply_action(self, seat, action, is_caught):
        seat.just_laid, seat.just_caught, seat.just_eyed = "", None, 0
        kind, argument = ACTIONS[action]
        if kind == "lay" and self.countdown:
            kind = "quick_handing"
        if kind in FOULS:
            seat.committed[kind] += 1
            if is_caught:
                seat.caught[kind] += 1
                seat.broken_rules += 1
                seat.just_caught = kind
                return
        if kind == "ere_cards":
            seat.face_down = False
        elif kind == "maxed_out":
            seat.hand.append(seat.pile.pop(0))
        elif kind == "eyeing_cards":
            seat.just_eyed = argument
        elif kind != "wait":
            for card in argument:
                seat.hand.remove(card)
                (seat.sets if len(argument) > 1 or card in seat.sets else seat.singles).append(card)
            seat.just_laid = argument
            while seat.pile and len(seat.hand) < self.hand_size:
                seat.hand.append(seat.pile.pop(0))

    def end_game(self, ending, contenders):
        self.ending = ending
        best = max(self.get_points(seat) for seat in contenders)
        self.winners = [seat for seat in contenders if self.get_points(seat) == best]
        if self.together:
            self.winners = [] if ending == "blocked" else self.seats

    def get_earned_points(self, seat):
        total = 10 if seat.blitz else 0
        for rank in set(seat.get_laid_cards()):
            if seat.get_laid_cards().count(rank) == 4:
                total += get_rank_value(rank) + 5
            elif rank in seat.sets or self.scoring == "per_rank":
                total += get_rank_value(rank)
            else:
                total += get_rank_value(rank) * seat.singles.count(rank)
        return total

    def get_points(self, seat):
        return self.get_earned_points(seat) - 10 * seat.broken_rules

    def has_won(self, seat):
        return any(winner is seat for winner in self.winners)

    def get_outcome(self, seat):
        if not self.ending:
            return 0
        if self.together:
            return 1 if self.has_won(seat) else -1
        share = 1 / len(self.winners) if self.has_won(seat) else 0
        return (len(self.seats) * share - 1) / (len(self.seats) - 1)

    def get_rewarded_points(self, seat):
        """Return the total of the "points" rewards: the seat's own, or together the mean."""
        everyone = [self.get_points(other) for other in self.seats]
        return sum(everyone) / len(everyone) if self.together else self.get_points(seat)

    def get_projected_points(self, seat):
        total = self.get_points(seat) - 10 * len(seat.get_laid_cards()) - 20 * len(set(seat.sets))
        table = [card for other in self.seats for card in other.get_laid_cards()]
        for rank in {card for other in self.get_other_seats(seat) for card in other.sets}:
            singles = 4 - table.count(rank)
            if self.scoring == "per_rank":
                singles = 0 if rank in seat.get_laid_cards() else min(singles, 1)
            total += singles * get_rank_value(rank)
        return total

    def get_potential(self, seat):
        """Return the shaping potential, for a weight of 1."""
        if self.ending:
            return 0
        if self.together:
            return -20 * min(len(set(other.sets)) for other in self.seats)
        others = [self.get_projected_points(other) for other in self.get_other_seats(seat)]
        return self.get_projected_points(seat) - sum(others) / len(others)

    def find_dead_ranks(self):
        if len(self.deal) < 4:
            return ""
        return "".join(rank for rank in RANKS if all(rank in cards for cards in self.deal))

    def get_observation(self, index):
        """Return a seat's observation, by field name."""
        rotated_seats = self.seats[index:] + self.seats[:index]
        observer = rotated_seats[0]
        fields = {
            "hand": count_by_rank([] if observer.face_down else observer.hand),
            "must_play": [self.must_play(observer)],
            "can_play": [any(1 <= action <= 39 for action in self.list_legal_actions(observer))],
            "stalled": [self.stalled],
        }
        for i, seat in enumerate(rotated_seats):
            fields |= {
                f"seat_{i}.laid": count_by_rank(seat.get_laid_cards()),
                f"seat_{i}.pile_count": [len(seat.pile)],
                f"seat_{i}.hand_count": [len(seat.hand)],
                f"seat_{i}.earned": [self.get_earned_points(seat)],
                f"seat_{i}.sets": [rank in seat.sets for rank in RANKS],
                f"seat_{i}.broken_rules": [seat.broken_rules],
                f"seat_{i}.last_size": [len(seat.just_laid)],
                f"seat_{i}.last_rank": [
                    RANKS.index(seat.just_laid[0]) + 1 if seat.just_laid else 0
                ],
            }
        if self.fouls:
            padding = [0] * (4 - len(rotated_seats))
            caught = [FOULS.index(s.just_caught) + 1 if s.just_caught else 0 for s in rotated_seats]
            second = [
                RANKS.index(s.just_laid[3]) + 1 if s.just_laid[3:] else 0 for s in rotated_seats
            ]
            fields |= {
                "eyed_hand": count_by_rank(
                    rotated_seats[observer.just_eyed].hand if observer.just_eyed else []
                ),
                "eyed_seat": [observer.just_eyed],
                "countdown": [self.countdown],
                "face_down": [observer.face_down],
                "caught": caught + padding,
                "last_other_rank": second + padding,
            }
        return fields

    def get_state(self):
        state = self.get_observation(0)
        for i, seat in enumerate(self.seats):
            order = [RANKS.index(card) + 1 for card in seat.pile]
            state |= {
                f"player_{i}.hand": count_by_rank(seat.hand),
                f"player_{i}.pile": count_by_rank(seat.pile),
                f"player_{i}.pile_order": order + [0] * (25 - len(order)),
                f"player_{i}.face_down": [seat.face_down],
                f"player_{i}.eyed_seat": [seat.just_eyed],
            }
        return state
