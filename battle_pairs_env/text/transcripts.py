"""The record of a language model's calls, which is also the cache that avoids repeating them."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import asdict
from itertools import batched, zip_longest
from pathlib import Path
from typing import Any

from battle_pairs_env._util.atomic_write import add_path_to_errors
from battle_pairs_env._util.checks import check_int
from battle_pairs_env._util.paths import PathLike, check_output_path, write_output
from battle_pairs_env.rules import Rules
from battle_pairs_env.text.prompts import PROMPT_VERSION

FORMAT_VERSION = 1
_RECORD_PREFIX = b'{"transcript_version": '
_MISSING = object()

type Record = dict[str, Any]
#: A prompt, and the id of the sampled reply, which is None for scores.
type Query = tuple[str, int | None]


class Transcript:
    """One agent's calls of its model. `records` includes its records from the cache file."""

    def __init__(self, agent_name: str, cache_path: PathLike | None, batch_size: int) -> None:
        self.records: dict[Query, Record] = {}
        self._agent_name, self._batch_size = agent_name, check_int("batch_size", batch_size, 1)
        self._path: Path | None = None
        if cache_path is not None:
            self._path = check_output_path(cache_path, [".jsonl"], overwrite=True).absolute()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()
            self._load_records(self._path)

    def fetch(
        self,
        queries: Sequence[Query],
        rules: Rules,
        call_model: Callable[[list[str]], Any],
        make_fields: Callable[[str, Any], Record],
    ) -> list[Record]:
        """Return a record for each query. Those that are not stored go to the model in batches."""
        header = {"transcript_version": FORMAT_VERSION, "prompt_version": PROMPT_VERSION}
        metadata = header | {"rules": asdict(rules), "agent": self._agent_name}
        # Sorting puts prompts with a common prefix in the same batch.
        missing = sorted({query for query in queries if query not in self.records})
        for batch in batched(missing, self._batch_size, strict=False):
            results = call_model([prompt for prompt, _ in batch])
            message = f"{self._agent_name} must return one result for each of {len(batch)} prompts"
            is_iterable = isinstance(results, Iterable) and not isinstance(results, str | Mapping)
            if not is_iterable or (isinstance(results, Sized) and len(results) != len(batch)):
                raise ValueError(f"{message}, but returned {results!r:.80}")
            # Store each result as it arrives: a generator may raise before the next one.
            for query, result in zip_longest(batch, results, fillvalue=_MISSING):
                if not isinstance(query, tuple) or result is _MISSING:
                    raise ValueError(f"{message}, but yielded another number")
                fields = {"prompt": query[0], "sample_id": query[1]} | make_fields(query[0], result)
                self._add_record(query, metadata | fields)
        return [self.records[query] for query in queries]

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write the records to a `.jsonl` file, which is also a valid cache file."""
        content = "".join(f"{json.dumps(record)}\n" for record in self.records.values())
        return write_output(check_output_path(path, [".jsonl"], overwrite), content.encode())

    def _add_record(self, query: Query, record: Record) -> None:
        self.records[query] = record
        if self._path:
            with add_path_to_errors(self._path), self._path.open("a+b") as file:
                # A failed write or an editor can leave the last line without a newline.
                file.seek(max(file.tell() - 1, 0))
                file.write(b"\n" * (file.read(1) not in b"\n") + f"{json.dumps(record)}\n".encode())

    def _load_records(self, path: Path) -> None:
        for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
            try:
                record = json.loads(line)
            except ValueError:
                # Skip blank lines, and records that a killed process truncated.
                if _RECORD_PREFIX.startswith(line.strip()[: len(_RECORD_PREFIX)]):
                    continue
                raise ValueError(f"line {line_number} of {path} is not UTF-8 JSON") from None
            match record:
                case {"transcript_version": version} if version != FORMAT_VERSION:
                    problem = f"has transcript_version {version!r}; expected {FORMAT_VERSION}"
                    raise ValueError(f"line {line_number} of {path} {problem}")
                case {"prompt": str(prompt), "sample_id": int() | float(), "reply": str()} | {
                    "prompt": str(prompt),
                    "sample_id": None,
                    "log_probabilities": list(),
                }:
                    if record.get("agent") == self._agent_name:
                        self.records.setdefault((prompt, record["sample_id"]), record)
                case _:
                    raise ValueError(f"line {line_number} of {path} is not a transcript record")
