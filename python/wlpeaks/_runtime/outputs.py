"""Writing files so that none is ever left half-written or replaced by accident."""

import fcntl
import glob
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import TypeAlias

# The command line imports this module at its start, and wlpeaks._types would bring in NumPy.
PathLike: TypeAlias = str | os.PathLike[str]

_inputs: ContextVar[list[Iterable[PathLike]]] = ContextVar("inputs")


@contextmanager
def one_command() -> Iterator[None]:
    """Within it, no output may be a file that `note_inputs` was given."""
    token = _inputs.set([])
    try:
        yield
    finally:
        _inputs.reset(token)


def note_inputs(paths: Iterable[PathLike]) -> None:
    _inputs.get([]).append(paths)


def _check_replaceable(path: Path, overwrite: bool, inputs: Iterable[PathLike]) -> None:
    found = path.lstat()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file")
    if not stat.S_ISREG(found.st_mode):
        kind = "a link" if path.is_symlink() else "a pipe, a device or a socket"
        raise FileExistsError(f"{path} is {kind}, not a regular file; choose another name")
    sources = filter(os.path.exists, chain(inputs, *_inputs.get([])))
    if any(os.path.samestat(os.stat(source), found) for source in sources):
        raise FileExistsError(f"{path} is also an input, which would be lost; choose another name")
    if not overwrite:
        raise FileExistsError(
            f"{path} exists; choose another name, or replace it with `overwrite=True`"
        )


def check_output(path: PathLike, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Fail now, not after the work, if the file cannot be written or is one of the inputs."""
    path = Path(path)
    with suppress(FileNotFoundError):
        _check_replaceable(path, overwrite, inputs)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write in {path.parent}; choose another folder")
    return path


@contextmanager
def atomic_output(path: PathLike, overwrite: bool, *, sync: bool = True) -> Iterator[Path]:
    """Yield a hidden file to write, which takes the name `path` only if all goes well."""
    path = check_output(path, overwrite)
    draft = path.with_name(f".{os.urandom(4).hex()}.{path.name[-200:]}")
    try:
        yield draft
        if sync:
            with open(draft, "rb+") as written:
                os.fsync(written.fileno())
        os.replace(draft, check_output(path, overwrite))
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot write: {os.strerror(error.errno)}", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str, overwrite: bool) -> None:
    with atomic_output(path, overwrite) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: PathLike, value: object, overwrite: bool) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n", overwrite)


@contextmanager
def exclusive(path: PathLike) -> Iterator[None]:
    """Claim an output for this run. The claim ends with the process, even if it is killed."""
    lock = Path(path).with_name(f".{Path(path).name[-200:]}.lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with open(lock, "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                raise BlockingIOError
        except (BlockingIOError, FileNotFoundError):
            raise FileExistsError(
                f"another run is writing {path}; wait for it, or choose another name"
            ) from None
        except OSError:
            pass  # Lustre and Cray's DVS may have no locks, and each says so in its own way.
        for draft in lock.parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(Path(path).name[-200:])}"):
            draft.unlink()  # A killed run was writing it.
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
