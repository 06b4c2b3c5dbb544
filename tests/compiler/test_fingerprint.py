"""The cache's fingerprint covers everything that a kernel's module imports."""

import ast
import importlib.util
from pathlib import Path

import pytest

from battle_pairs_env.compiler.fingerprint import compute_fingerprint, find_source_files

PACKAGE_DIRECTORIES = {
    name: Path(importlib.util.find_spec(name).origin).parent
    for name in ("battle_pairs_env", "battle_pairs_training")
}
ENV_DIRECTORY, TRAINING_DIRECTORY = PACKAGE_DIRECTORIES.values()


def parse_imported_files(path, package):
    """Yield the project's files that the imports in `path` name, found with `ast`."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [module, *(f"{module}.{alias.name}" for alias in node.names)]
        for root, *parts in (name.split(".") for name in names):
            if root in PACKAGE_DIRECTORIES:
                base = PACKAGE_DIRECTORIES[root].joinpath(*parts)
                yield from filter(Path.is_file, [base.with_suffix(".py"), base / "__init__.py"])


@pytest.mark.parametrize(("name", "directory"), PACKAGE_DIRECTORIES.items())
def test_the_fingerprint_follows_every_import(name, directory):
    for path in directory.rglob("*.py"):
        package = ".".join([name, *path.relative_to(directory).parent.parts])
        assert set(parse_imported_files(path, package)) <= find_source_files(path), path


@pytest.mark.parametrize(
    "statement",
    [
        "from ..constants import SIZE",
        "from .. import (\n    other,\n    constants as values,\n)",
        "def load():\n    from ..constants import SIZE",
        "from ..lazy import SIZE",
    ],
)
def test_an_edit_to_an_imported_file_changes_the_fingerprint(statement, tmp_path):
    fingerprints = set()
    for size in (1, 2):
        files = {
            "__init__.py": "",
            "constants.py": f"SIZE = {size}",
            "lazy/__init__.py": "",
            "lazy/__init__.pyi": "from ..constants import SIZE",
            "kernels/kernel.py": statement,
        }
        for name, source in files.items():
            (path := tmp_path / str(size) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)
        fingerprints.add(compute_fingerprint(path))
    assert len(fingerprints) == 2


def test_absolute_imports_of_both_packages_are_followed(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text("import os, battle_pairs_training.config as config")
    assert {TRAINING_DIRECTORY / "config.py", ENV_DIRECTORY / "rules.py"} <= find_source_files(path)


@pytest.mark.parametrize("module", ["runtime/batch_kernels.py", "agents/kernels.py"])
def test_a_kernel_depends_on_the_rules_but_not_on_the_commands(module):
    files = find_source_files(ENV_DIRECTORY / module)
    assert {ENV_DIRECTORY / "core/tick.py", ENV_DIRECTORY / "cards.py"} <= files
    assert not any(file.is_relative_to(ENV_DIRECTORY / "cli") for file in files)
