"""Parsing JSON as editors and other tools save it."""

import json
from typing import Any


def parse_json(text: bytes) -> Any:
    """Parse `text`, which may have a BOM or be UTF-16 or UTF-32."""
    return json.loads(text, parse_float=parse_number)


def parse_number(text: str) -> float:
    """Parse an integral float as an int, because some tools rewrite 1.0 as 1, or 1 as 1.0."""
    number = float(text)
    return int(number) if number.is_integer() else number
