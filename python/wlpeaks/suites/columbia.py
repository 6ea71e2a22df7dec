"""Suites with a folder or an archive for each cosmology, as Columbia Lensing and MassiveNuS have."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.io.maps import is_map_file
from wlpeaks.suites import archives, realisations
from wlpeaks.suites.folders import Folder, Key, gathered, warn_of
from wlpeaks.suites.members import Member
from wlpeaks.suites.names import folder_numbers, is_cosmology
from wlpeaks.suites.naming import REDSHIFT_NAMES, check_counters, meanings
from wlpeaks.suites.request import Request
from wlpeaks.suites.stacks import stack_suites
from wlpeaks.suites.suite import Model, Suite


def _key(name: str, names: Sequence[str] | None, renames: Sequence[str]) -> Key:
    numbers = folder_numbers(name, every=names is not None)
    redshifts = [numbers.pop(own) for own in list(numbers) if own.lower() in REDSHIFT_NAMES]
    renamed = {rename.partition("=")[0]: rename for rename in renames}
    chosen = meanings(list(numbers), names or [renamed.get(own, own) for own in numbers], name)
    parameters = tuple((meaning, numbers[own]) for own, meaning in chosen.items())
    return Key(parameters, redshifts[0] if redshifts else None)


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
    warn_of([path.name for path in others if _may_hold_maps(path)])
    # With a table, `names` chooses among its columns, and only renames what the folders say.
    names = None if request.labels else request.use("names")
    renames = [name for name in request.names or () if "=" in name]
    found = gathered(folders, list(map(str, packed)), lambda n: _key(n, names, renames), skipped)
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
