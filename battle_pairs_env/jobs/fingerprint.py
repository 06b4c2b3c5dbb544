"""Fingerprints of a user's code and its bound values, which are equal in every process.

The split is cloudpickle's. Code that is importable by name is identified by the source of its
file and of that file's local imports. Other code (a notebook's, a script's, a lambda or a closure)
is identified by its bytecode and by every value that it refers to.
"""

import ast
import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from importlib.util import find_spec, resolve_name
from operator import attrgetter
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from battle_pairs_env._util.local_modules import (
    Scope,
    find_source,
    get_loaded_source,
    get_local_spec,
    is_local_file,
    list_modules,
    read_source,
)
from battle_pairs_env._util.seeding import KeySource
from battle_pairs_env._util.user_code import load_module

#: A longer value is stored as a digest, which keeps paths and credentials out of results.
_MAX_VALUE_LENGTH = 24
#: A value with more parts is stored as one digest.
_MAX_PART_COUNT = 40
_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, type(...), range, slice)

Parts = dict[str, str]


def compute_digest(value: object) -> str:
    """Return "#" and 16 hexadecimal digits of the SHA-256 of bytes, or else of `repr(value)`."""
    content = value if isinstance(value, bytes) else repr(value).encode()
    return "#" + hashlib.sha256(content).hexdigest()[:16]


class Fingerprint:
    """Describes one object, or one FILE.py:NAME or MODULE:NAME reference.

    Attributes:
        parts: a short value or a digest for each part of the code, by a readable label.
        sources: the content of each local file that the code depends on.
    """

    def __init__(self, code: Any, *, ignore_weights: bool = False) -> None:
        self.parts: Parts = {}
        self.sources: dict[Path, bytes] = {}
        self._visited: dict[int, tuple[str, object]] = {}  # holds each object, so no id is reused
        self._ignored_tensors: set[int] = set()
        if ignore_weights and not isinstance(code, type) and hasattr(code, "state_dict"):
            self._ignored_tensors = {*map(id, code.state_dict(keep_vars=True).values())}
        if isinstance(code, str):
            parts = {"": self._describe_reference(*load_module(code))}
        else:
            parts = self._describe(code, "")
        self.parts = parts | dict(sorted(self.parts.items()))

    def _describe(self, value: Any, label: str) -> Parts:
        if type(value) in _SCALAR_TYPES or isinstance(value, PurePath | np.dtype):
            text = repr(value)
            return {label: text if len(text) <= _MAX_VALUE_LENGTH else compute_digest(text)}
        if isinstance(value, ModuleType):
            self._add_module(value, f"import {value.__name__}")
            return {label: value.__name__}
        if module := _find_defining_module(value):
            return {label: self._describe_reference(module, value.__qualname__)}
        if hasattr(type(value), "__array__") and not isinstance(value, type):
            is_ignored = id(value) in self._ignored_tensors
            return {label: "weights" if is_ignored else _compute_array_digest(value)}
        if isinstance(value, set | frozenset):
            members = sorted(repr(self._describe(member, "")) for member in value)
            return {label: compute_digest(members)}
        if not isinstance(value, tuple):  # whether equal tuples are one object is arbitrary
            if id(value) in self._visited:
                return {label: compute_digest(self._visited[id(value)][0])}
            self._visited[id(value)] = label, value
        description, children = self._split(value)
        parts = {label: description}
        for suffix, child in children.items():
            parts |= self._describe(child, label + suffix)
        return {label: compute_digest(parts)} if label and len(parts) > _MAX_PART_COUNT else parts

    def _split(self, value: Any) -> tuple[str, dict[str, Any]]:
        """Return a description of `value` itself, and its children by label suffix."""
        name = type(value).__name__
        if isinstance(value, FunctionType):
            return value.__name__, self._list_function_values(value)
        if isinstance(value, CodeType):
            constants = [self._describe(constant, "") for constant in value.co_consts]
            signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            code = value.co_code, value.co_exceptiontable, value.co_names
            return compute_digest([code, signature, constants]), {}
        if isinstance(value, type):
            members = {
                f".{key}": member
                for key, member in sorted(vars(value).items())
                if not key.startswith(("__annotate", "_abc_"))
                if not key.startswith("__") or isinstance(member, FunctionType)
            }
            return value.__name__, {".__bases__": value.__bases__} | members
        if isinstance(value, partial):
            keywords = {f"({key})": value.keywords[key] for key in sorted(value.keywords)}
            return name, {".func": value.func, ".args": value.args} | keywords
        if isinstance(value, MethodType):
            return name, {".__func__": value.__func__, ".__self__": value.__self__}
        if isinstance(value, property | staticmethod | classmethod):
            return name, {".__func__": getattr(value, "fget", None) or value.__func__}  # type: ignore[union-attr]
        if type(value) in (list, tuple):
            return name, {f"[{index}]": item for index, item in enumerate(value)}
        if isinstance(value, Mapping) and all(type(key) in _SCALAR_TYPES for key in value):
            return name, {f"[{key!r}]": item for key, item in value.items()}
        if hasattr(value, "py_func"):  # a Numba dispatcher, whose pickled state has a random id
            return name, {".py_func": value.py_func}
        children: dict[str, Any] = {".__class__": type(value)}
        if isinstance(value, KeySource):  # an agent's random stream is not part of its policy
            return name, children
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # files, locks and the like have no state to compare
            return name, children | {".__wrapped__": getattr(value, "__wrapped__", None)}
        if isinstance(reduced, str):
            return reduced, {".__wrapped__": getattr(value, "__wrapped__", None)}
        _, arguments, state, *iterators = (*reduced, None)
        if isinstance(state, dict):
            children |= {f".{key}": state[key] for key in sorted(state, key=str)}
            state = None
        items = [list(iterator) for iterator in iterators[:2] if iterator is not None]
        return name, children | {".__state__": (arguments, state, *items)}

    def _list_function_values(self, function: FunctionType) -> dict[str, Any]:
        """Return the bytecode, defaults, closure variables and referenced globals."""
        version = sys.version_info
        self.parts["Python version"] = f"{version.major}.{version.minor}"  # bytecode depends on it
        code, namespace = function.__code__, function.__globals__
        values = {" code": code, " defaults": (function.__defaults__, function.__kwdefaults__)}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                values[f" variable {name}"] = cell.cell_contents
        for operation, name in _list_instructions(code):
            if operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in namespace:
                if not name.startswith("__"):
                    values[f" variable {name}"] = namespace[name]
            elif operation == "IMPORT_NAME":
                self._add_import(name, None)
        return values

    def _describe_reference(self, module: ModuleType, name: str) -> str:
        # The label omits a local module's name, so that its file may be moved or renamed.
        is_local = self._add_module(module, f"source of {name}")
        return name if is_local else f"{module.__name__.partition('.')[0]}:{name}"

    def _add_module(self, module: ModuleType, label: str) -> bool:
        """Add the module's source if it is local, and return whether it is."""
        if spec := get_local_spec(module):
            path, scope = Path(str(spec.origin)), getattr(spec.loader, "scope", None)
            self._add_source(label, path, get_loaded_source(spec), spec.parent or "", scope)
        return spec is not None

    def _add_import(self, name: str, scope: Scope | None) -> None:
        """Add a local module and its parent packages, whether or not they are imported yet."""
        package = name.rpartition(".")[0]
        if package:
            self._add_import(package, scope)
        search_path = scope.search_path if scope else sys.path
        path = find_source(name, [*search_path, *_find_editable_roots(name)])
        if not path or not is_local_file(path):
            return
        spec = get_local_spec((scope and scope.modules.get(name)) or sys.modules.get(name))
        owner = spec and getattr(spec.loader, "scope", None)
        if spec and spec.origin == str(path) and (not scope or owner in (None, scope)):
            source = get_loaded_source(spec)
        else:
            source = read_source(path)
        package = name if path.name == "__init__.py" else package
        self._add_source(f"import {name}", path, source, package, scope)

    def _add_source(
        self, label: str, path: Path, source: bytes, package: str, scope: Scope | None
    ) -> None:
        digest, imports = _parse_source(source)
        if self.parts.setdefault(label, digest) != digest:  # equal names in different files
            self.parts[f"{label} {digest}"] = digest
        if path not in self.sources:
            self.sources[path] = source
            for name in imports:
                with suppress(ImportError):  # a relative import outside a package
                    self._add_import(resolve_name(name, package), scope)


def _find_defining_module(value: Any) -> ModuleType | None:
    """Return the module from which `value` is importable by its name, other than `__main__`."""
    if callable(value) and getattr(value, "__module__", None) not in (None, "__main__"):
        for module in list_modules(value.__module__):
            with suppress(AttributeError, TypeError):
                if attrgetter(value.__qualname__)(module) is value:
                    return module
    return None


def _find_editable_roots(module_name: str) -> Iterable[Path]:
    """An editable install may be found by an import hook, and not through `sys.path`."""
    try:
        spec = find_spec(module_name.partition(".")[0])
    except ValueError:  # a module without a spec, such as __main__
        return ()
    return [Path(entry).parent for entry in (spec and spec.submodule_search_locations) or ()]


def _list_instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Yield each operation and its argument, in nested code too, with `from a import b` as a.b."""
    imported = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            imported = instruction.argval
        if instruction.opname == "IMPORT_FROM":
            yield "IMPORT_NAME", f"{imported}.{instruction.argval}"
        else:
            yield instruction.opname, instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_instructions(constant)


@lru_cache(maxsize=1024)
def _parse_source(source: bytes) -> tuple[str, list[str]]:
    """Return a digest that ignores comments and layout, and the names that may be imported."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # reported if the file is ever imported
        return compute_digest(source), []
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                names += [alias.name for alias in aliases]
            case ast.ImportFrom(module, aliases, level):
                prefix = "." * level + (f"{module}." if module else "")
                names += [prefix + alias.name for alias in aliases]
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                names += [name] if ast.unparse(function).endswith("import_module") else []
    return compute_digest(ast.unparse(tree)), names


def _compute_array_digest(array: Any) -> str:
    if hasattr(array, "detach"):  # a torch tensor; NumPy has no bfloat16
        array = array.detach().cpu()
        array = array.double() if array.is_floating_point() else array
    array = np.asarray(array)
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return compute_digest(repr((array.dtype, array.shape)).encode() + content)
