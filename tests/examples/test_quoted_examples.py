"""The fragments that docs/libraries/ cannot run are quoted from examples that are run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def strip_indentation(text):
    return "\n".join(line.strip() for line in text.splitlines())


def test_each_fragment_occurs_in_an_example_and_each_example_is_quoted():
    page = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/libraries/*.md"))
    examples = {
        path.name: strip_indentation(path.read_text()) for path in ROOT.glob("examples/*.py")
    }
    quoted = set()
    for fragment in re.findall(r"```py\n(.*?)```", page, re.S):
        sources = {name for name, code in examples.items() if strip_indentation(fragment) in code}
        assert sources, fragment
        quoted |= sources
    # docs/jax.md and docs/ground_truth.md link to these without quoting them.
    assert examples.keys() - quoted == {"jax_search.py", "jax_selfplay.py", "openspiel_cfr.py"}
