"""The finished tasks of a long run, kept beside its output so that a killed run can carry on.

It is an SQLite file, whose transactions survive a kill or a full disk. A task is found by a digest
of its input files, so a changed file is measured again and never mixed with its old result.
"""

import io
import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from wlpeaks._runtime import npy, progress
from wlpeaks._runtime.outputs import check_output, exclusive
from wlpeaks._runtime.workers import Arrivals, ordered
from wlpeaks._types import Array
from wlpeaks.errors import InputError

Task = TypeVar("Task")
Choice = TypeVar("Choice")
FORMAT_VERSION = 1


def _checksum(value: bytes | str) -> int:
    return zlib.crc32(value.encode() if isinstance(value, str) else value)


def _packed(arrays: Sequence[Array]) -> bytes:
    buffer = io.BytesIO()
    for array in arrays:
        np.lib.format.write_array(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _unpacked(blob: bytes) -> list[Array]:
    buffer = io.BytesIO(blob)
    arrays = []
    while buffer.tell() < len(blob):
        arrays.append(npy.read_array(buffer))
    return arrays


class Journal:
    """The results of finished tasks. A run with no output has no database, and keeps nothing."""

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self._database = database

    def _store(self, table: str, key: str, value: bytes | str) -> None:
        assert self._database is not None
        self._database.execute(f"DELETE FROM {table} WHERE key = ?", [key])
        self._database.execute(f"INSERT INTO {table} VALUES (?, ?)", [key, value])
        self._database.execute("INSERT OR REPLACE INTO sums VALUES (?, ?)", [key, _checksum(value)])

    def _intact(self, table: str, column: str) -> Iterator[tuple[str, Any]]:
        """The keys and values that match their checksums. Work that is damaged is done again."""
        assert self._database is not None
        query = f"SELECT key, CAST({column} AS BLOB), crc32 FROM {table} LEFT JOIN sums USING (key)"
        for key, value, total in self._database.execute(query):
            if total is None or total == _checksum(value):
                yield key, value

    def run(
        self,
        work: Callable[[Iterable[Task]], Arrivals[list[Array]]],
        tasks: Iterable[Task],
        key: Callable[[Task], str],
    ) -> Iterator[list[Array]]:
        """The results of `work(tasks)` in order. Each is saved as it arrives, and never made again."""
        if (database := self._database) is None:
            yield from ordered(work(tasks))
            return
        done = {name for name, _ in self._intact("tasks", "arrays")}
        keyed = [(key(task), task) for task in tasks]
        missing = [(name, task) for name, task in keyed if name not in done]
        if found := len(keyed) - len(missing):
            progress.note(f"Carrying on: {found:,} of {len(keyed):,} parts are already done")

        def saved() -> Arrivals[list[Array]]:
            with closing(work(task for _, task in missing)) as arrivals:
                for results in arrivals:
                    for i, arrays in results.items():
                        self._store("tasks", missing[i][0], _packed(arrays))
                    database.commit()
                    yield results

        with closing(ordered(saved())) as fresh:
            for name, _ in keyed:
                if name in done:
                    query = database.execute("SELECT arrays FROM tasks WHERE key = ?", [name])
                    yield _unpacked(query.fetchone()[0])
                else:
                    yield next(fresh)

    def choice(self, key: Callable[[], str], choose: Callable[[], Choice]) -> Choice:
        """What `choose` gave before for this key, such as a run's bins. It must be plain JSON."""
        if (database := self._database) is None:
            return choose()
        name = key()
        if text := dict(self._intact("choices", "json")).get(name):
            return json.loads(text)
        chosen = choose()
        self._store("choices", name, json.dumps(chosen))
        database.commit()
        return chosen

    def forget(self) -> None:
        if (database := self._database) is not None:
            database.execute("DELETE FROM tasks")
            database.execute("DELETE FROM choices")


def journal_path(output: Path) -> Path:
    return output.with_name(output.name + ".partial")


def _check_settings(
    database: sqlite3.Connection, path: Path, settings: dict[str, Any], restart: bool
) -> None:
    database.execute("CREATE TABLE IF NOT EXISTS tasks (key TEXT PRIMARY KEY, arrays BLOB)")
    database.execute("CREATE TABLE IF NOT EXISTS choices (key TEXT, json TEXT)")
    database.execute("CREATE TABLE IF NOT EXISTS sums (key TEXT PRIMARY KEY, crc32 INTEGER)")
    database.execute("CREATE TABLE IF NOT EXISTS settings (json TEXT)")
    settings = json.loads(json.dumps(settings | {"format version": FORMAT_VERSION}))
    for (text,) in database.execute("SELECT json FROM settings").fetchall():
        earlier = json.loads(text)
        if changed := [key for key in settings | earlier if earlier.get(key) != settings.get(key)]:
            if not restart and database.execute("SELECT 1 FROM tasks").fetchone():
                raise InputError(
                    f"{path} holds a run with different {', '.join(changed)}; "
                    "repeat its command with the same code, or start again with `overwrite=True`"
                )
            Journal(database).forget()
    database.execute("DELETE FROM settings")
    database.execute("INSERT INTO settings VALUES (?)", [json.dumps(settings)])
    database.commit()


@contextmanager
def keeping(
    output: Path | None, settings: dict[str, Any], restart: bool, *, forever: bool = False
) -> Iterator[Journal]:
    """The journal of an output, which no other run can then write. It goes when the run succeeds.

    If it holds a run with other settings, that is an error unless `restart` is set.
    """
    if output is None:
        yield Journal()
        return
    path = output if forever else journal_path(output)
    is_spent = False
    check_output(path, overwrite=True)
    with exclusive(output):
        try:
            # The claim on the output is the lock, so SQLite needs none from the file system.
            with closing(
                sqlite3.connect(f"{path.absolute().as_uri()}?vfs=unix-none", uri=True)
            ) as database:
                _check_settings(database, path, settings, restart)
                try:
                    yield Journal(database)
                    is_spent = not forever
                finally:
                    database.commit()
                    is_spent = is_spent or not database.execute("SELECT 1 FROM tasks").fetchone()
        except sqlite3.OperationalError as error:
            raise OSError(
                f"cannot write {path} ({error}); free some space, and the same command carries on"
            ) from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} is damaged ({error}); delete it to start again") from None
        finally:
            if is_spent:
                path.unlink()
