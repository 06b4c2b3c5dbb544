"""The README, the docs and the notebooks run as written, and their links resolve."""

import importlib
import inspect
import re
import runpy
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from battle_pairs_env.cli import COMMANDS, parse_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/libraries/*.md")])]
API_PAGES = sorted(ROOT.glob("docs/api/*.md"))
PUBLIC_MODULES = ["battle_pairs_env", "battle_pairs_env.evaluation", "battle_pairs_training"]
PUBLIC_MODULES += ["battle_pairs_env.text"]
OPTIONAL_LIBRARIES = ("supersuit", "pyspiel", "ipywidgets", "jax")
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    code = find_code_blocks(page, "python")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "wandb", wandb := MagicMock())
    namespace = {"__name__": "__docs__"}
    missing_libraries = set()
    for block in code:
        text = block.replace("play_widget", "ipywidgets")
        missing = {name for name in OPTIONAL_LIBRARIES if name in text and not find_spec(name)}
        missing_libraries |= missing
        if not missing:
            exec(compile(block, str(page), "exec"), namespace)
    if "wandb" in namespace:
        logged = wandb.init().__enter__().log.call_args_list
        steps = [call.kwargs["step"] for call in logged]
        assert steps == sorted(set(steps))  # wandb drops a step that does not increase
        assert {"approx_kl", "share/patient"} <= logged[-1].args[0].keys()
    if missing_libraries:
        pytest.skip(f"{page.name} ran, except for the blocks that need {sorted(missing_libraries)}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_up_to_date(page):
    update_tables, text = (
        runpy.run_path(str(ROOT / "docs/update_tables.py"))["update_tables"],
        page.read_text("utf-8"),
    )
    without_rows = re.sub(r"(<!-- generated: \w+ -->\n)[^<]*", r"\1", text)
    assert update_tables(without_rows) == text, "run python docs/update_tables.py"


def test_every_command_in_the_docs_and_in_help_parses():
    texts = [block for page in PAGES for block in find_code_blocks(page, "sh")]
    texts += [
        importlib.import_module(f"battle_pairs_env.cli.{name}").Command.__doc__ for name in COMMANDS
    ]
    lines = re.findall(
        r"^ *battle-pairs (.*?)(?:  .*)?$", "\n".join(texts).replace("\\\n", ""), re.M
    )
    parsed = [parse_command(shlex.split(line, comments=True)) for line in lines]
    assert {command.__module__.rpartition(".")[2] for command in parsed} == set(COMMANDS)


@pytest.mark.parametrize("page", PAGES + API_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve_to_files_and_headings(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_every_public_name_is_in_the_api_reference(module):
    text = "".join(page.read_text("utf-8") for page in API_PAGES)
    listed = set(re.findall(r"^\.\. auto\w+:: (\S+)$", text, re.M))
    public_names = {f"{module}.{name}" for name in importlib.import_module(module).__all__}
    assert public_names - set(PUBLIC_MODULES) <= listed


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_every_public_name_has_a_docstring(module):
    package = importlib.import_module(module)
    for public_object in filter(callable, (getattr(package, name) for name in package.__all__)):
        assert public_object.__doc__, public_object
        for name, member in vars(public_object).items() if inspect.isclass(public_object) else ():
            if not name.startswith("_") and isinstance(
                member, property | type(find_code_blocks) | classmethod
            ):
                assert inspect.getdoc(getattr(public_object, name)), (public_object, name)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path, marks=[pytest.mark.slow] * ("battle_pairs_training" in path.read_text("utf-8"))
        )
        for path in NOTEBOOKS
    ],
    ids=lambda path: path.name,
)
def test_a_notebook_runs_and_is_committed_with_small_outputs(path, tmp_path):
    nbclient = pytest.importorskip("nbclient", reason="needs the [dev] and [notebooks] extras")
    import nbformat

    notebook = nbformat.read(path, 4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert all(any(output.get("data", {"": output.get("text")}).values()) for output in outputs)
    assert path.stat().st_size < 400_000
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
