"""Finding the action in a language model's reply. `parse_move` reads the action itself."""

import re
import unicodedata
from contextlib import suppress

from battle_pairs_env.play.move_parsing import normalise_move_text, parse_move
from battle_pairs_env.rules import Rules, require_rules

_THINKING_TAG = "(?:think|thinking|thought|reasoning)>"
_MARKUP = re.compile(r"""</?\w+>|\\(?:text\w*|mathrm)|[*_`~#>$\\{}()"\u201c\u201d]""")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_LABEL = re.compile(
    r"(?:^|(?<=[.!?,]))[ \t-]*(?:(?:so|my|the|final|best|chosen|next) +){0,3}"
    r"(?:action|answer|move) *(?::|is *:|is(?=\s*\[))\s*",
    re.MULTILINE,
)
_LIST_MARKER = re.compile(r"^ *\d+\. +(?=\w)", re.MULTILINE)
_SENTENCE_END = re.compile(r"[\n.!]|\b(?:because|since)\b")
#: One character, such as a footnote or a count, is too weak a sign of a single card.
_MIN_PHRASE_LENGTH = 2
_LEAD_IN = re.compile(
    r"^(?:(?:so|therefore|thus|i|ill|will|should|choose|to|lets"
    r"|my|the|final|best|action|answer|move|is) )+"
)


def parse_action(reply: str, rules: Rules) -> int | None:
    """Return the id of the action that `reply` names, legal or not; None for none, or several.

    Thinking blocks are ignored, and so is all that precedes a label such as "Action:". Without a
    label or square brackets, the last sentence must be the action.
    """
    require_rules(rules)
    if not isinstance(reply, str):
        raise ValueError(f"reply must be a string, not {reply!r:.80}")
    # A chat template may hold the opening tag, and truncation may remove the closing one.
    text = re.split(f"</{_THINKING_TAG}", unicodedata.normalize("NFKC", reply).lower())[-1]
    text = re.split(f"<{_THINKING_TAG}", text)[0]
    text = _MARKUP.sub(" ", re.sub(r"<answer>|<action>|\\boxed", "\naction:", text))
    sections = _LABEL.split(text)[1:]
    labelled = [_SENTENCE_END.split(section)[0] for section in sections]
    text = "\n".join(sections) if sections else text
    actions = _parse_phrases(labelled + _BRACKETS.findall(text), rules)
    if not actions:
        sentences = _SENTENCE_END.split(_LIST_MARKER.sub("", text))
        sentences = [sentence for sentence in sentences if sentence.strip()]
        if _parse_phrases(sentences[-1:], rules):
            actions = _parse_phrases(sentences, rules)
    return actions.pop() if len(actions) == 1 else None


def _parse_phrases(phrases: list[str], rules: Rules) -> set[int]:
    """Return the ids of the phrases that are actions under `rules`."""
    actions = set()
    for phrase in phrases:
        move = _LEAD_IN.sub("", normalise_move_text(phrase))
        # `parse_move` reads only the first word of a foul, so it would miss an alternative.
        if len(move) >= _MIN_PHRASE_LENGTH and " or " not in move:
            with suppress(ValueError):
                actions.add(parse_move(move, rules.num_players))
    return {action for action in actions if action < rules.num_actions}
