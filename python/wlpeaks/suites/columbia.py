"""Suites with a folder or an archive for each cosmology, as Columbia Lensing and MassiveNuS have."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wlpeaks._native import thread_count
from wlpeaks._runtime import progress
from wlpeaks._runtime.workers import in_order
from wlpeaks.errors import InputError, warn
from wlpeaks.io.maps import is_map_file
from wlpeaks.parameters import describe
from wlpeaks.suites import archives, realisations
from wlpeaks.suites.loose import is_our_output
from wlpeaks.suites.members import Member, list_maps
from wlpeaks.suites.names import folder_numbers, is_cosmology
from wlpeaks.suites.naming import REDSHIFT_NAMES, check_counters, meanings
from wlpeaks.suites.request import Request
from wlpeaks.suites.stacks import stack_suites
from wlpeaks.suites.suite import Model, Suite


class Key(NamedTuple):
    """What a folder's name says."""

    parameters: tuple[tuple[str, float], ...]
    redshift: float | None


class Folder(NamedTuple):
    where: str
    items: dict[str, Any]  # Paths or archive members, by their names within the folder.


def _key(name: str, names: Sequence[str] | None, renames: Sequence[str]) -> Key:
    numbers = folder_numbers(name, every=names is not None)
    redshifts = [numbers.pop(own) for own in list(numbers) if own.lower() in REDSHIFT_NAMES]
    renamed = {rename.partition("=")[0]: rename for rename in renames}
    chosen = meanings(list(numbers), names or [renamed.get(own, own) for own in numbers], name)
    parameters = tuple((meaning, numbers[own]) for own, meaning in chosen.items())
    return Key(parameters, redshifts[0] if redshifts else None)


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


def _warn_of(lost: Sequence[str]) -> None:
    if lost:
        warn(
            f"left out {', '.join(lost[:5])}{', ...' * (len(lost) > 5)}, which may hold "
            "maps but is not named like Om0.260_si0.800"
        )


def _fuller(unpacked: Folder, packed: Folder) -> Folder:
    """Of an archive and the folder beside it: the folder, unless it is only partly unpacked."""
    sizes = {os.path.basename(name): os.path.getsize(path) for name, path in unpacked.items.items()}
    members = {os.path.basename(name): member for name, member in packed.items.items()}
    if all(sizes.get(name, -1) >= member.size for name, member in members.items()):
        return unpacked
    if extra := [
        name
        for name in sorted(sizes.keys() - members.keys())
        if not realisations.is_other_field(name)
    ]:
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


def _gathered(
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
            _warn_of(sorted({os.path.dirname(name) for name in others} - set(paths)))
            advance(1)
    for key in unpacked.keys() & in_archives.keys():
        if _fuller(unpacked[key], in_archives[key]) is unpacked[key]:
            skipped.append(f"{in_archives.pop(key).where}: unpacked beside it")
    return unpacked | in_archives


def _may_hold_maps(path: Path) -> bool:
    with suppress(OSError):  # Such as lost+found, or another user's folder.
        return archives.is_archive(path.name) or any(map(is_map_file, os.listdir(path)))
    return False


def _model(
    request: Request, folders: dict[Key, Folder], redshift: float | None, skipped: list[str]
) -> tuple[Model, float | None]:
    """One cosmology's maps at one redshift, from its folder or its folder for each; and that redshift."""
    maps: list[tuple[Folder, str, float | None]] = []
    for key, folder in folders.items():
        names = realisations.convergence_maps(sorted(folder.items), folder.where)
        others = sorted(folder.items.keys() - set(names))
        skipped += [f"{folder.where}/{name}: not a numbered convergence map" for name in others]
        maps += [(folder, name, realisations.redshift_in(name) or key.redshift) for name in names]
    places = realisations.at_redshift([z for _, _, z in maps], redshift, folder.where)
    folder, _, found = maps[places[0]]
    if other := next((maps[i][0] for i in places if maps[i][0] is not folder), None):
        raise InputError(f"{folder.where} and {other.where} are of one cosmology; move one away")
    names = [maps[i][1] for i in places]
    chosen = realisations.numbered(names, folder.where)
    copies = sorted(set(names) - set(chosen.values()))
    skipped += [f"{folder.where}/{name}: a compressed copy" for name in copies]
    items = [folder.items[name] for name in chosen.values()]
    source = archives.Archives(request.files) if isinstance(items[0], Member) else request.files
    return Model(dict(key.parameters), np.array(list(chosen), int), source, items), found


def open_folders(request: Request) -> Suite | None:
    """The suite in a folder or an archive, or None if nothing there is named after a cosmology."""
    root = request.root.absolute()
    entries = (
        sorted(p for p in root.iterdir() if not p.name.startswith(".")) if root.is_dir() else [root]
    )
    folders = [path for path in entries if is_cosmology(path.name) and path.is_dir()]
    packed = [
        p
        for p in entries
        if archives.is_archive(p.name) and (p == root or is_cosmology(archives.stem(p.name)))
    ]
    if root.is_dir() and not folders and is_cosmology(root.name):
        entries = folders = [root]
        packed = []
    if not folders and not packed:
        return None
    others = sorted(set(entries) - {*folders, *packed})
    skipped = [f"{path}: not named after a cosmology" for path in others]
    _warn_of([path.name for path in others if _may_hold_maps(path)])
    # With a table, `names` chooses among its columns, and only renames what the folders say.
    names = None if request.labels else request.use("names")
    renames = [name for name in request.names or () if "=" in name]
    found = _gathered(folders, list(map(str, packed)), lambda n: _key(n, names, renames), skipped)
    unpacked = (item for f in found.values() for item in f.items.values() if isinstance(item, str))
    inputs = [*map(str, packed), *unpacked]
    cosmologies: dict[Any, dict[Key, Folder]] = defaultdict(dict)
    for key in sorted(found, key=lambda key: (key.parameters, key.redshift or 0)):
        cosmologies[key.parameters][key] = found[key]
    if len({tuple(name for name, _ in key) for key in cosmologies}) > 1:
        raise InputError(
            f"the cosmologies of {root} name different parameters; choose those that they share "
            "with `names=`, or list the maps in a table"
        )
    suites = []
    for redshift in request.use("redshifts") or [None]:
        models = [_model(request, own, redshift, skipped) for own in cosmologies.values()]
        if redshift is None:  # The cosmologies must agree on it too.
            realisations.at_redshift([z for _, z in models], None, str(root))
        suites.append(
            Suite(
                [model for model, _ in models],
                str(root),
                list(dict.fromkeys(skipped)),
                inputs=inputs,
            )
        )
    if names is None:
        check_counters(suites[0].parameters, f"the folders of {root}")
    return stack_suites(suites)
