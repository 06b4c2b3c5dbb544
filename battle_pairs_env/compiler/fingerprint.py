"""A hash of the source that a kernel depends on, so that its cache is never stale.

Numba detects edits only in a function's own file. This hash also covers every module of the
project that the file imports, directly or not, at any indentation.
"""

import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("battle_pairs_env", "battle_pairs_training")
# Parsing the files would add more to start-up than loading the kernels does.
_IMPORT = re.compile(r"^ *(?:from (\.*)([\w.]*) )?import (\([^)]*|.*)", re.M)
#: A stub declares the imports of a package that loads its attributes lazily.
_MODULE_SUFFIXES = (".py", "/__init__.py", "/__init__.pyi")


@cache
def _read_source(path: Path) -> str:
    return path.read_text("utf-8")


@cache
def _find_module_files(module: str, directory: Path | None) -> list[Path]:
    """Return the files of `module`, which is relative to `directory` or else absolute."""
    parts = module.split(".")
    if directory is None:
        spec = find_spec(parts[0]) if parts[0] in _PACKAGES else None
        if spec is None or spec.origin is None:
            return []
        directory, parts = Path(spec.origin).parent, parts[1:]
    candidates = (Path(f"{directory.joinpath(*parts)}{suffix}") for suffix in _MODULE_SUFFIXES)
    return [path for path in candidates if path.is_file()]


@cache
def _find_imported_files(path: Path) -> set[Path]:
    files: set[Path] = set()
    for dots, parent, imported in _IMPORT.findall(_read_source(path)):
        directory = path.parents[len(dots) - 1] if dots else None
        modules = re.findall(r"[\w.]+", imported)
        if dots or parent:
            parent_files = _find_module_files(parent, directory)
            files.update(parent_files)
            if not any(file.stem == "__init__" for file in parent_files):
                continue  # only a package has submodules
            modules = [f"{parent}.{name}" for name in modules]
        files.update(file for module in modules for file in _find_module_files(module, directory))
    return files


def find_source_files(*paths: Path) -> set[Path]:
    """Return `paths`, and all the project's files that they import."""
    visited, pending = set(), set(paths)
    while pending:
        visited |= pending
        pending = {file for path in pending for file in _find_imported_files(path)} - visited
    return visited


@cache
def compute_fingerprint(*paths: Path) -> str:
    texts = [_read_source(file) for file in sorted(find_source_files(*paths))]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
