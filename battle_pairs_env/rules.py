"""The frozen settings of a game, its variants and its reward modes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from battle_pairs_env._util.checks import check_choice, check_int, validate_keys
from battle_pairs_env._util.options import (
    bool_option,
    check_options,
    choice_option,
    float_option,
    int_option,
    option,
    set_frozen_field,
)
from battle_pairs_env.actions import NUM_ACTIONS_WITH_FOULS, NUM_ORDINARY_ACTIONS
from battle_pairs_env.cards import COPIES_PER_RANK, RANKS, format_ranks, parse_cards

#: Incremented whenever the same deal and actions would give another game or observation.
RULES_VERSION = 1

HAND_SIZES = {2: 9, 3: 8, 4: 7}
SCORINGS = ("per_lay_down", "per_rank")
GOALS = ("win", "together")
REWARD_MODES = ("shaped", "outcome", "points")
ILLEGAL_ACTION_MODES = ("penalize", "raise")
VARIANTS: dict[str, dict[str, Any]] = {
    "classic": {},
    "house": {"lay_off_on_own": True},
    "mini": {"ranks": "9KA", "hand_size": 4},
    "mini_house": {"ranks": "9KA", "hand_size": 4, "lay_off_on_own": True},
    "small_house": {"ranks": "9TKA", "hand_size": 6, "lay_off_on_own": True},
    "fouls": {"fouls": True},
    "together": {"goal": "together"},
}


def _check_ranks(name: str, text: object) -> str:
    indices = sorted(parse_cards(text, name))
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"{name} must name at least one rank, and each once; got {text!r}")
    return format_ranks(indices)


@dataclass(frozen=True)
class Rules:
    """The settings that decide how a game is played. `Rules.of` starts from a variant."""

    # A setting declared here reaches the keywords, flags, saved files and the game's record.
    num_players: int = int_option(2, "2, 3 or 4", 2, 4, flag_name="players")
    lay_off_on_own: bool = bool_option("a single may also go on the seat's own set")
    scoring: str = choice_option(
        "per_lay_down", "per_rank scores two singles of one rank only once", SCORINGS
    )
    ranks: str = option(RANKS, str, _check_ranks, "the deck's ranks, such as 9KA; four of each")
    hand_size: int = int_option(
        None, "cards in a hand; by default 9, 8 or 7 for 2, 3 or 4 players", 1
    )
    fouls: bool = bool_option("adds the countdown and the five offences")
    catch_probability: float = float_option(
        0.5, "with fouls, how likely each is to be caught", 0, 1
    )
    goal: str = choice_option("win", "together makes all seats win if any goes out", GOALS)

    def __post_init__(self) -> None:
        check_options(self)
        card_count, num_players = COPIES_PER_RANK * len(self.ranks), self.num_players
        name = f"hand_size, with {card_count} cards among {num_players} players,"
        hand_size, max_size = self.hand_size or HAND_SIZES[num_players], card_count // num_players
        set_frozen_field(self, "hand_size", check_int(name, hand_size, 1, max_size))

    @classmethod
    def of(cls, variant: str = "classic", **settings: Any) -> Rules:
        """Return the rules of a variant, with `settings` overriding it."""
        validate_keys(settings, [field.name for field in fields(cls)])
        return cls(**VARIANTS[check_choice("variant", variant, VARIANTS)] | settings)

    def changed(self, variant: str | None = None, **settings: Any) -> Rules:
        """Return a copy with some settings changed. A `variant` resets all that variants set."""
        inherited = asdict(self)
        if variant is not None:
            for name in {name for choices in VARIANTS.values() for name in choices}:
                del inherited[name]
        elif self.hand_size == HAND_SIZES[self.num_players]:
            del inherited["hand_size"]  # the default depends on num_players
        return Rules.of("classic" if variant is None else variant, **inherited | settings)

    @property
    def num_actions(self) -> int:
        """The size of the action space: 40, or 136 with fouls."""
        return NUM_ACTIONS_WITH_FOULS if self.fouls else NUM_ORDINARY_ACTIONS

    @property
    def num_sides(self) -> int:
        """The number of competing sides: `num_players`, or 2 (team and deck) in `together`."""
        return 2 if self.goal == "together" else self.num_players

    @property
    def num_features(self) -> int:
        """The length of one seat's observation: 80 with two players and no fouls."""
        return 16 + 32 * self.num_players + 24 * self.fouls  # the blocks in observations/layout.py

    @property
    def deck(self) -> list[int]:
        """The rank index of every card, in order."""
        return [RANKS.index(symbol) for symbol in self.ranks for _ in range(COPIES_PER_RANK)]

    def differences(self, other: Rules) -> list[str]:
        """List the settings that differ, as "num_players: 2, not 3"."""
        other_settings = asdict(other)
        return [
            f"{name}: {value!r}, not {other_settings[name]!r}"
            for name, value in asdict(self).items()
            if value != other_settings[name]
        ]

    def misfits(self, other: Rules) -> list[str]:
        """List the differences that prevent an agent made for these rules from playing `other`."""
        # `catch_probability` changes the rewards, but not the observation or action space.
        return replace(self, catch_probability=other.catch_probability).differences(other)

    def require_fit(self, other: Rules, agent_name: str) -> None:
        """Raise a ValueError if an agent made for these rules cannot play `other`."""
        if self != other and (misfits := self.misfits(other)):
            raise ValueError(f"{agent_name} was made for other rules ({'; '.join(misfits)})")

    def parse_deal(self, deal: Any) -> list[list[int]]:
        """Check a deal (one string a seat: the hand, then the pile) and return its rank indices."""
        is_sequence = isinstance(deal, Sequence) and not isinstance(deal, str)
        if not is_sequence or len(deal) != self.num_players:
            raise ValueError(f"deal must be a list of {self.num_players} strings, one a seat")
        holdings = [parse_cards(text, f"the deal of seat {i}") for i, text in enumerate(deal)]
        dealt, deck = Counter(card for cards in holdings for card in cards), Counter(self.deck)
        problems = " and ".join(
            f"{label} {format_ranks(sorted(cards.elements()))}"
            for label, cards in (("lacks", deck - dealt), ("has extra", dealt - deck))
            if cards
        )
        if problems:
            raise ValueError(f"deal must hold four each of {self.ranks}, but {problems}")
        sizes = [len(cards) for cards in holdings]
        if max(sizes) - min(sizes) > 1:
            raise ValueError(f"deal must share the cards evenly, but the seats hold {sizes}")
        return holdings


def require_rules(rules: object) -> Rules:
    if not isinstance(rules, Rules):
        raise ValueError(f"rules must be a Rules, such as env.rules, not {rules!r:.80}")
    return rules


#: The keywords of `Rules.of`.
RULE_KEYWORDS = ("variant", *(field.name for field in fields(Rules)))


@dataclass(frozen=True)
class Settings:
    """An environment's settings: the rules, the reward and what a masked action does."""

    rules: Rules
    reward: str = choice_option("shaped", "shaped, outcome or points", REWARD_MODES)
    shaping_weight: float = float_option(0.01, "the reward per projected point of lead", 0, 1000)
    shaping_gamma: float = float_option(1.0, "the discount that the shaping assumes", 0, 1)
    illegal_action: str = choice_option(
        "penalize", "raise makes a masked action a ValueError", ILLEGAL_ACTION_MODES
    )

    def __post_init__(self) -> None:
        require_rules(self.rules)
        check_options(self)

    @classmethod
    def of(cls, **keywords: Any) -> Settings:
        """Read an environment's keywords: `rules`, or `variant` and its overrides; and the rest."""
        validate_keys(keywords, [*RULE_KEYWORDS, *(field.name for field in fields(cls))])
        overrides = {name: keywords.pop(name) for name in RULE_KEYWORDS if name in keywords}
        if keywords.get("rules") is None:
            keywords["rules"] = Rules.of(**overrides)
        elif overrides:
            raise ValueError(f"give either rules or {', '.join(overrides)}, not both")
        return cls(**keywords)
