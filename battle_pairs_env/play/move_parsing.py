"""Parsing a typed move, such as "pair of aces", to an action id."""

import re
import unicodedata

from battle_pairs_env.actions import CARDS_LAID, DRAW_EXTRA, EYE, PICK_UP_EARLY, WAIT
from battle_pairs_env.cards import MAX_TEXT_LENGTH, format_ranks, parse_cards
from battle_pairs_env.render.table_view import format_cards

_RANK_NAMES = "two three four five six seven eight nine ten jack queen king ace"
_RANK_BY_WORD = {word: rank for rank, word in enumerate(_RANK_NAMES.split())} | {"deuce": 0}
_SIZE_BY_WORD = {"single": 1, "pair": 2, "triplet": 3, "triple": 3, "trips": 3}
_COUNT_BY_WORD = {"one": 1, "two": 2, "three": 3, "four": 4, "1": 1, "2": 2, "3": 3, "4": 4}
_STOP_WORDS = re.compile(r"\b(of a kind|doubl(e|ing) up|lay|play|put|down|the|my|an|of|please)\b")
_USAGE_HINT = "Type cards, such as 99, k k k or pair of aces; or nothing, to wait."
_WAIT_WORDS = ("", "w", "wait", "pass", "skip")
_ACTION_BY_CARDS = {cards: action for action, cards in enumerate(CARDS_LAID) if cards}


def normalise_move_text(text: str) -> str:
    """Return `text` in lower case, with punctuation and whitespace collapsed to single spaces."""
    text = re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", unicodedata.normalize("NFKC", text))
    return " ".join(re.sub('[-_,;.!"`\ufeff]', " ", text.lower()).split())


def parse_move(text: str, num_players: int) -> int:
    """Return the action id that `text` names, legal or not. Raise ValueError if it is ambiguous."""
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"That is {len(text)} characters long; the limit is {MAX_TEXT_LENGTH}.")
    move = normalise_move_text(text)
    if move in _WAIT_WORDS:
        return WAIT
    if re.match(r"(pick ?up|ere)\b", move):
        return PICK_UP_EARLY
    if re.match(r"(draw|max(ed)? out)\b", move):
        return DRAW_EXTRA
    if re.match(r"(eye|eyeing|peek)\d?\b", move):
        return _parse_eyeing(move, num_players)
    parts = re.split(r"\band\b|[+&]", _STOP_WORDS.sub(" ", move))
    cards = tuple(sorted(card for part in parts for card in _parse_phrase(part.split(), text)))
    if cards not in _ACTION_BY_CARDS:
        formatted = format_cards(format_ranks(cards))
        raise ValueError(f"{formatted:.40} is not a lay-down: lay 1 to 3 cards of one rank.")
    return _ACTION_BY_CARDS[cards]


def _parse_eyeing(move: str, num_players: int) -> int:
    offsets = re.findall(r"\d+", move) or ["1"] * (num_players == 2)
    # "eye seat 2" is ambiguous between a seat index and an offset, so reject it.
    if offsets not in (["1"], ["2"], ["3"]) or re.search("seat|player", move):
        raise ValueError("Say how many places on from you the hand lies, such as: eye 1")
    return EYE + int(offsets[0]) - 1


def _parse_phrase(words: list[str], raw_text: str) -> list[int]:
    """Return the rank indices in a phrase such as "k k k", "a pair 9", "two nines" or "a king"."""
    # "a 9" is one card, but "a a" is two and "a a 9 9" is four.
    match words:
        case ["a", noun, *rest] if noun.strip("a") and (not rest or noun in _SIZE_BY_WORD):
            words = words[1:]
    size = next((_SIZE_BY_WORD[word] for word in words if word in _SIZE_BY_WORD), None)
    words = [word for word in words if word not in _SIZE_BY_WORD]
    # "3 3" and "two two" are two cards, but "3 kings" and "two 9" start with a count.
    has_count = not size and len(words) == 2 and words[0] in _COUNT_BY_WORD and words[0] != words[1]
    if has_count and (words[0] not in ("2", "3", "4") or re.fullmatch(".*s|[a-z]{3,}", words[1])):
        size, words = _COUNT_BY_WORD[words[0]], words[1:]
    cards = [card for word in words for card in _parse_ranks(word, raw_text)]
    if not cards:
        raise ValueError(f"Which cards? {_USAGE_HINT}")
    if size is None and len(cards) == 1 and words[0].endswith("s"):
        raise ValueError(f"How many {words[0]}? Type each card, or: pair of {words[0]}")
    if size is not None and len(cards) not in (1, size):
        raise ValueError(f"That names {len(cards)} cards, but asks for {size}.")
    return cards * size if size and len(cards) == 1 else cards


def _parse_ranks(word: str, raw_text: str) -> list[int]:
    singular = "six" if word == "sixes" else word.removesuffix("s")
    if singular in _RANK_BY_WORD:
        return [_RANK_BY_WORD[singular]]
    try:
        return parse_cards(singular, "a move")
    except ValueError:
        raise ValueError(f"{raw_text.strip()!r:.60} is not a move. {_USAGE_HINT}") from None
