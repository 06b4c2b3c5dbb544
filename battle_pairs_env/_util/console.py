"""Rich consoles that print users' text literally."""

from typing import Any

from rich.console import Console
from rich.text import Text

from battle_pairs_env._util.names import replace_unprintable


class PlainConsole(Console):
    """Interprets no markup, emoji code or escape sequence in a string, or in a table's cell."""

    def render_str(self, text: str, **options: Any) -> Text:
        """Rich converts every string that it prints with this method."""
        lines = map(replace_unprintable, text.split("\n"))
        options.update(markup=False, emoji=False, highlight=False)
        return super().render_str("\n".join(lines), **options)
