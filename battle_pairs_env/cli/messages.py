"""Rewriting the keywords in an exception's message as the flags of a command.

A message is written for Python, with each keyword in backticks: "`resume=True` needs `out`". The
command line prints "--resume needs --out". The subject of "steps must be ..." needs no backticks.
"""

import re
from dataclasses import fields, is_dataclass
from typing import Any, get_type_hints

from tyro.conf import Positional

from battle_pairs_env.rules import Rules

_KEYWORD = re.compile(r"`(\w+)(?:=([^`]*))?`|^(\w+)(?=, | must | does nothing )")
_FLAG_NAMES = {entry.name: entry.metadata["flag_name"] for entry in fields(Rules)}


def replace_keywords(message: str, command: Any) -> str:
    """Return `message` with a flag in place of each keyword for which `command` has one."""
    keywords = _list_keywords(command)

    def format_flag(match: re.Match[str]) -> str:
        keyword, value = match[1] or match[3], match[2]
        if keyword not in keywords:
            return match[0]
        flag = "--" + (_FLAG_NAMES.get(keyword) or keyword).replace("_", "-")
        return flag if value in (None, "True") else flag + " " + value.strip("'")

    return _KEYWORD.sub(format_flag, message)


def _list_keywords(command: Any) -> list[str]:
    """Return the fields that are flags, including those of nested dataclasses."""
    keywords = []
    for name, hint in get_type_hints(type(command), include_extras=True).items():
        if is_dataclass(group := getattr(command, name)):
            keywords += _list_keywords(group)
        elif Positional not in getattr(hint, "__metadata__", ()):
            keywords.append(name)
    return keywords
