"""Reading a compressed archive once, however many tasks its maps are shared among."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wlpeaks.suites.suite import Model


def fetched(models: Iterable["Model"]) -> Iterator["Model"]:
    """The models in turn. Those that share a file which can only be read forwards hold their data.

    A model with such a file to itself is left to its worker, so that many are read side by side.
    """
    models = list(models)
    places = [model.position for model in models]
    left = Counter(place[0] for place in places if place)
    wanted: dict[str, list[Any]] = defaultdict(list)
    for model, place in zip(models, places, strict=True):
        if place and left[place[0]] > 1:
            wanted[place[0]] += model.items
    streams = {}
    for model, place in zip(models, places, strict=True):
        if not place or place[0] not in wanted:
            yield model
            continue
        file = place[0]
        if file not in streams:
            streams[file] = model.source.fetch(wanted[file])
        items = list(islice(streams[file], len(model)))
        left[file] -= 1
        if not left[file]:
            del streams[file]
        yield replace(model, items=items)
