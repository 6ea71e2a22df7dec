"""Finding each cosmology's maps in its folder, in its archive, or in the fuller of the two."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from wlpeaks._native import thread_count
from wlpeaks._runtime import progress
from wlpeaks._runtime.workers import in_order
from wlpeaks.errors import InputError, warn
from wlpeaks.io.maps import is_map_file
from wlpeaks.parameters import describe
from wlpeaks.suites import archives, realisations
from wlpeaks.suites.loose import is_our_output
from wlpeaks.suites.members import Member, list_maps
from wlpeaks.suites.names import is_cosmology


class Key(NamedTuple):
    """What a folder's name says."""

    parameters: tuple[tuple[str, float], ...]
    redshift: float | None


class Folder(NamedTuple):
    where: str
    items: dict[str, Any]  # Paths or archive members, by their names within the folder.


def _holds_one_redshift(folder: str) -> bool:
    return folder.lower().startswith("maps") or realisations.redshift_in(folder) is not None


def _own(where: str, items: dict[str, Any]) -> Folder:
    """The maps in the folder itself or in one for each redshift; or if there are none, deeper ones."""
    inner = {name: os.path.dirname(name) for name in items}
    shallow = [
        n for n, sub in inner.items() if not sub or ("/" not in sub and _holds_one_redshift(sub))
    ]
    for sub in set(inner.values()) if not shallow else ():
        if re.search(r"\d\.\d", sub) and realisations.redshift_in(sub) is None:
            raise InputError(
                f"{where}/{sub} has parameters in the names of two folders; "
                "name one like Om0.260_si0.800, or list the maps in a table"
            )
    return Folder(where, {name: items[name] for name in shallow or items})


def _in_folder(folder: Path) -> Folder:
    items: dict[str, Any] = {}
    for entry in os.scandir(folder):
        if is_map_file(entry.name):
            items[entry.name] = entry.path
        elif _holds_one_redshift(entry.name) and entry.is_dir():
            names = filter(is_map_file, os.listdir(entry))
            items |= {f"{entry.name}/{name}": os.path.join(entry.path, name) for name in names}
    patterns = defaultdict(list)
    for name in (name for name in items if name.lower().endswith((".h5", ".hdf5"))):
        patterns[re.sub(r"\d+", "", name)].append(name)
    for alike in patterns.values():  # Many files of one pattern are not opened to see.
        for name in alike if len(alike) < 10 else ():
            if is_our_output(Path(items[name])):
                del items[name]
    if items:
        return Folder(str(folder), items)
    deeper = (path for path in folder.glob("[!.]*/**/*") if is_map_file(path.name))
    return _own(str(folder), {path.relative_to(folder).as_posix(): str(path) for path in deeper})


def _in_archive(path: str) -> tuple[list[Folder], list[str]]:
    """The cosmologies' folders, and the other maps. Those in no such folder go by the archive's name."""
    names_a_cosmology = cache(is_cosmology)
    found: dict[str, dict[str, Member]] = defaultdict(dict)
    strays = {}
    for name, member in list_maps(path).items():
        parts = [archives.stem(path), *name.split("/")]
        depth = next(
            (i for i in range(len(parts) - 2, -1, -1) if names_a_cosmology(parts[i])), None
        )
        if depth is None:
            strays[f"{path}/{name}"] = member.offset
        elif not any(part.startswith(".") for part in parts[depth + 1 :]):
            found["/".join([path, *parts[1 : depth + 1]])]["/".join(parts[depth + 1 :])] = member
    folders = []
    for where, items in (_own(*each) for each in found.items()):
        # As in z0.5/Om0.26_si0.8.
        outer = realisations.redshift_in(os.path.dirname(where[len(path) :]))
        folders.append(
            Folder(where, {f"z{outer}/{n}" if outer else n: m for n, m in items.items()})
        )
    linked = {member.offset for folder in folders for member in folder.items.values()}
    return folders, [name for name, offset in strays.items() if offset not in linked]


def warn_of(lost: Sequence[str]) -> None:
    if lost:
        warn(
            f"left out {', '.join(lost[:5])}{', ...' * (len(lost) > 5)}, which may hold "
            "maps but is not named like Om0.260_si0.800"
        )


def _fuller(unpacked: Folder, packed: Folder) -> Folder:
    """Of an archive and the folder beside it: the folder, unless it is only partly unpacked."""
    # The two may be nested differently, and each redshift's folder may hold the same names.
    members = [(os.path.basename(name), member.size) for name, member in packed.items.items()]
    files = [(os.path.basename(name), os.path.getsize(p)) for name, p in unpacked.items.items()]
    least = dict(sorted(members, reverse=True))
    whole = Counter(name for name, size in files if size >= least.get(name, 0))
    if Counter(name for name, _ in members) <= whole:
        return unpacked
    others = {name for name, _ in files} - least.keys()
    if extra := sorted(name for name in others if not realisations.is_other_field(name)):
        raise InputError(
            f"{packed.where} is only partly unpacked in {unpacked.where}, and lacks its {extra[0]}; "
            "finish unpacking it, or move one away"
        )
    return packed


def _spent(
    packed: Sequence[str], unpacked: dict[Key, Folder], key_of: Callable[[str], Key]
) -> list[str]:
    """The archives that need no listing: each is its cosmology's only one, and is fully unpacked."""
    keys = [key_of(archives.stem(path)) for path in packed]
    counts = Counter(keys)
    spent = []
    for path, key in zip(packed, keys, strict=True):
        if counts[key] == 1 and key in unpacked:
            sizes = {name: os.path.getsize(file) for name, file in unpacked[key].items.items()}
            if archives.holds_just(path, sizes):
                spent.append(path)
    return spent


def gathered(
    folders: Sequence[Path], packed: Sequence[str], key_of: Callable[[str], Key], skipped: list[str]
) -> dict[Key, Folder]:
    def add(found: dict[Key, Folder], folder: Folder, may_join: bool) -> None:
        key = key_of(archives.stem(folder.where))
        first = found.setdefault(key, folder)
        if first is not folder and (not may_join or first.items.keys() & folder.items.keys()):
            raise InputError(
                f"{first.where} and {folder.where} both hold the maps of "
                f"{describe(dict(key.parameters))}; move one away"
            )
        first.items.update(folder.items)

    unpacked: dict[Key, Folder] = {}
    for folder in map(_in_folder, folders):
        if folder.items:
            add(unpacked, folder, may_join=False)
        else:
            skipped.append(f"{folder.where}: holds no maps")
    spent = _spent(packed, unpacked, key_of) if unpacked else []
    skipped += [f"{path}: unpacked beside it" for path in spent]
    paths = [path for path in packed if path not in spent]
    in_archives: dict[Key, Folder] = {}
    with progress.stage("Listing archives", len(paths)) as advance:
        for found, others in in_order(_in_archive, paths, thread_count(None)):
            for folder in found:
                add(in_archives, folder, may_join=True)
            skipped += [f"{name}: not in a cosmology's folder" for name in others]
            warn_of(sorted({os.path.dirname(name) for name in others} - set(paths)))
            advance(1)
    for key in unpacked.keys() & in_archives.keys():
        if _fuller(unpacked[key], in_archives[key]) is unpacked[key]:
            skipped.append(f"{in_archives.pop(key).where}: unpacked beside it")
    return unpacked | in_archives
