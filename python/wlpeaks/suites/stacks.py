"""Stacks of redshift bins whose maps are stored apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.io.sources import MapSource
from wlpeaks.sky.maps import Map, same_scale
from wlpeaks.suites.suite import Model, Suite


def stacked(maps: Sequence[Map]) -> Map:
    for kappa in maps[1:]:
        if kappa.shape != maps[0].shape or not same_scale(kappa.pixel_arcmin, maps[0].pixel_arcmin):
            raise InputError(
                f"{kappa.name} and {maps[0].name} differ in shape or scale, so they cannot be stacked"
            )
    noise = [kappa.noise for kappa in maps if kappa.noise is not None]
    shear = [kappa.shear for kappa in maps if kappa.shear is not None]
    return replace(
        maps[0],
        data=np.stack([kappa.data for kappa in maps]),
        noise=np.stack(noise) if len(noise) == len(maps) else None,
        shear=np.stack(shear) if len(shear) == len(maps) else None,
        mock_redshifts=tuple(z for kappa in maps for z in kappa.mock_redshifts),
    )


@dataclass(frozen=True)
class Stacks(MapSource):
    """An item has one part for each source."""

    sources: tuple[MapSource, ...]

    def load(self, item: tuple[Any, ...]) -> Map:
        return stacked([source.load(part) for source, part in zip(self.sources, item, strict=True)])

    def example(self, item: tuple[Any, ...]) -> Map:
        planes = zip(self.sources, item, strict=True)
        if self.position(item) is None:
            return self.load(item)
        source, part = min(planes, key=lambda plane: plane[0].position(plane[1]) or ("", 0))
        return stacked([source.example(part)] * len(item))

    def fetch(self, items: Sequence[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
        if len({type(source) for source in self.sources}) == 1:  # The planes may share a file.
            planes = [self.sources[0].fetch([part for item in items for part in item])] * len(
                self.sources
            )
        else:
            planes = [
                source.fetch([item[i] for item in items]) for i, source in enumerate(self.sources)
            ]
        return zip(*planes, strict=True)

    def position(self, item: tuple[Any, ...]) -> tuple[str, int] | None:
        places = (source.position(part) for source, part in zip(self.sources, item, strict=True))
        return min(filter(None, places), default=None)

    def paths(self, items: Sequence[tuple[Any, ...]]) -> Iterable[str]:
        for i, source in enumerate(self.sources):
            yield from source.paths([item[i] for item in items])

    def name(self, item: tuple[Any, ...]) -> str:
        return self.sources[0].name(item[0])

    def stamp(self, item: tuple[Any, ...]) -> Any:
        return [source.stamp(part) for source, part in zip(self.sources, item, strict=True)]


def stack_suites(suites: Sequence[Suite]) -> Suite:
    """One suite of the realisations that every redshift bin has."""
    if len(suites) == 1:
        return suites[0]
    if len({tuple(model.key for model in suite) for suite in suites}) > 1:
        raise InputError(f"the redshift bins of {suites[0].name} do not have the same cosmologies")
    models = []
    skipped = list(suites[0].skipped)
    for planes in zip(*suites, strict=True):
        common = reduce(np.intersect1d, (plane.realisations for plane in planes))
        for plane in planes:
            lacking = np.flatnonzero(~np.isin(plane.realisations, common)).tolist()
            skipped += [f"{plane.name(i)}: another redshift bin lacks it" for i in lacking]
        kept: list[Model] = [plane.take(np.isin(plane.realisations, common)) for plane in planes]
        items = list(zip(*(plane.items for plane in kept), strict=True))
        models.append(
            replace(kept[0], source=Stacks(tuple(plane.source for plane in kept)), items=items)
        )
    return replace(suites[0], models=[model for model in models if len(model)], skipped=skipped)
