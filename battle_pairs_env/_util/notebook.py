"""Detecting a notebook kernel, and displaying output in its current cell."""

import sys
from typing import Any


def get_running_cell() -> int | None:
    """Return the running notebook cell's execution count, or None outside a notebook."""
    # A notebook has already imported IPython, so avoid importing it anywhere else.
    shell: Any = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.execution_count if hasattr(shell, "kernel") else None


class CellOutput:
    """One output of a cell. It appears when it is first shown, and is then replaced in place."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, content: object, *, raw: bool = False) -> None:
        """Show an object or, with `raw`, a dict of data by MIME type."""
        from IPython.display import display

        if self._handle:
            self._handle.update(content, raw=raw)
        else:
            self._handle = display(content, raw=raw, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self.show({"text/plain": ""}, raw=True)
