"""Importing a user's Python files: isolated by directory, and from a snapshot if one is set."""

import builtins
import linecache
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_LIBRARY_DIRECTORIES = (
    Path(sysconfig.get_path("stdlib")),
    _PACKAGE_DIRECTORY,
    _PACKAGE_DIRECTORY.with_name("training"),
)
_snapshot: dict[Path, bytes] = {}
_scopes: list[Scope] = []
_active_scopes: list[Scope] = []
_module_numbers = count()
_scope_lock = threading.RLock()


def is_local_file(path: Path) -> bool:
    """Whether `path` is Python source outside this project, the stdlib and installed packages."""
    return (
        path.suffix.lower() == ".py"
        and not {"site-packages", "dist-packages"} & {*path.parts}
        and not any(map(path.is_relative_to, _LIBRARY_DIRECTORIES))
    )


def get_local_spec(module: object) -> ModuleSpec | None:
    """Return the spec of a module that was imported from a local file, or else None."""
    spec = getattr(module, "__spec__", None)
    return spec if spec and spec.has_location and is_local_file(Path(spec.origin)) else None


def read_source(path: Path) -> bytes:
    """Read `path` from the snapshot, or else from the disk."""
    return _snapshot[path] if path in _snapshot else path.read_bytes()


def get_loaded_source(spec: ModuleSpec) -> bytes:
    """Return a module's source as it was first read, because later edits are not running."""
    if spec.loader_state is None:
        spec.loader_state = read_source(Path(str(spec.origin)))
    return bytes(spec.loader_state)


def source_exists(path: Path) -> bool:
    return path in _snapshot or os.path.isfile(path)


def find_source(module_name: str, search_path: Iterable[str | Path]) -> Path | None:
    """Return the file that `import module_name` would execute, without importing anything."""
    for directory in search_path:
        stem = os.path.abspath(os.path.join(directory, *module_name.split(".")))
        for path in (Path(stem, "__init__.py"), Path(f"{stem}.py")):
            if source_exists(path):
                return path
    return None


def list_modules(module_name: str) -> list[ModuleType]:
    """Return every loaded module of that name; each scope may have its own."""
    tables = (*(scope.modules for scope in _scopes), sys.modules)
    return [table[module_name] for table in tables if module_name in table]


@contextmanager
def use_snapshot(sources: Mapping[Path, bytes]) -> Iterator[None]:
    """Import these files from `sources`, whatever happens to them on the disk."""
    _install_finder()
    previous = dict(_snapshot)
    _snapshot.update(sources)
    try:
        yield
    finally:
        _snapshot.clear()
        _snapshot.update(previous)


def unload_modules() -> None:
    """Discard every module of a scope or a snapshot, so that its state starts anew."""
    for name, module in list(sys.modules.items()):
        if isinstance(getattr(module, "__loader__", None), _Loader):
            del sys.modules[name]
    _scopes.clear()


def get_scope(directory: Path) -> Scope:
    """Return the directory's scope; a new one if any file that it has loaded was edited."""
    _install_finder()
    scopes = (s for s in reversed(_scopes) if s.directory == directory and s.is_current())
    if not (scope := next(scopes, None)):
        _scopes.append(scope := Scope(directory))
    scope.refresh()
    return scope


class Scope:
    """The modules imported from one directory, which another directory's code never receives."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.modules: dict[str, ModuleType] = {}
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._scripts: dict[Path, ModuleType] = {}
        self._top_level_names: set[str] = set()
        # As when Python runs a script, its directory is searched first.
        self.search_path = [str(directory)]
        self._exported_path: list[str] = []

    def refresh(self) -> None:
        """Take in new files, and the entries of `sys.path` that no scope has added."""
        self._top_level_names = {path.stem for path in self.directory.glob("*")}
        known = {*self.search_path, *(entry for s in _scopes for entry in s._exported_path)}
        self.search_path += [entry for entry in sys.path if entry not in known]

    def is_current(self) -> bool:
        """Whether every loaded module still equals its file."""
        specs = filter(None, map(get_local_spec, self.modules.values()))
        sources = {Path(str(spec.origin)): get_loaded_source(spec) for spec in specs}
        return all(source_exists(p) and read_source(p) == source for p, source in sources.items())

    def load_script(self, path: Path) -> ModuleType:
        """Execute `path` once, under a module name that collides with no other."""
        if path not in self._scripts:
            name = f"battle_pairs_user_{next(_module_numbers)}_{path.stem.replace('.', '_')}"
            spec = _create_spec(name, path, self)
            sys.modules[name] = module = module_from_spec(spec)  # for dataclasses and pickle
            with self.activate():
                _Loader(name, path, self).exec_module(module)
            cloudpickle.register_pickle_by_value(module)  # another process cannot import it
            self._scripts[path] = module
        return self._scripts[path]

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Temporarily put this scope's modules in `sys.modules`, and its path in `sys.path`."""
        with _scope_lock:
            if _active_scopes[-1:] == [self]:
                yield
                return
            hidden = {name: sys.modules.pop(name) for name in self._list_foreign_modules()}
            outer_path, sys.path = sys.path, self.search_path
            sys.modules.update(self.modules)
            _active_scopes.append(self)
            try:
                yield
            finally:
                _active_scopes.pop()
                self.modules = {n: m for n, m in self.modules.items() if sys.modules.get(n) is m}
                sys.modules.update(hidden)
                # pickle and subprocesses import by name, outside any scope.
                self.search_path, sys.path = sys.path, outer_path
                added = [entry for entry in self.search_path if entry not in outer_path]
                self._exported_path += added
                sys.path += added

    def _list_foreign_modules(self) -> set[str]:
        """Return the names in `sys.modules` that belong to other directories or to stale code."""
        names = {
            name
            for scope in _scopes
            for name, module in scope.modules.items()
            if scope is not self and sys.modules.get(name) is module
            if module not in scope._scripts.values()
        }
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in self._top_level_names and name != "__main__":
                file = getattr(module, "__file__", None)
                # A namespace package has no file, and caches its submodules as attributes.
                directories = () if file else getattr(module, "__path__", ())
                paths = [Path(file)] if file else [Path(d, "__init__.py") for d in directories]
                own_path = find_source(name, [self.directory])
                if any(is_local_file(path) and path != own_path for path in paths):
                    names.add(name)
        return names

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """An import inside a function runs after loading, when another scope may be active."""
        module = sys.modules.get(name.partition(".")[0])
        if not level and getattr(module, "__file__", None) and not get_local_spec(module):
            return builtins.__import__(name, globals, locals, fromlist)
        with self.activate():
            return builtins.__import__(name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    """Compiles from the source, because the bytecode cache misses an edit within one second."""

    def __init__(self, name: str, path: Path, scope: Scope | None) -> None:
        super().__init__(name, str(path))
        self.scope = scope

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceFileLoader, (self.name, self.path)  # pickling a module omits its scope

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        source = get_loaded_source(module.__spec__)
        lines = decode_source(source).splitlines(keepends=True)
        linecache.cache[self.path] = (len(source), None, lines, self.path)  # for tracebacks
        if self.scope:
            self.scope.modules[self.name] = module
            vars(module)["__builtins__"] = self.scope.builtins
        exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))


def _create_spec(name: str, path: Path, scope: Scope | None) -> ModuleSpec:
    spec = spec_from_file_location(name, path, loader=_Loader(name, path, scope))
    assert spec
    return spec


class _Finder:
    """Handles the files of the snapshot and of the active scope, and no others."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        scope = _active_scopes[-1] if _active_scopes else None
        if not (scope or _snapshot):
            return None
        file = find_source(name.rpartition(".")[2], path or sys.path)
        if file and scope and file.is_relative_to(scope.directory) and is_local_file(file):
            return _create_spec(name, file, scope)
        return _create_spec(name, file, None) if file and file in _snapshot else None


def _install_finder() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
