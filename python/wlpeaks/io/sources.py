"""Where maps come from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from wlpeaks.sky.maps import Map


class MapSource(Protocol):
    """Where a model's maps come from. Subclass it, and write `load`, `name` and `stamp`.

    It is pickled for workers, and used from several threads. An item is whatever locates a map.
    """

    def load(self, item: Any) -> Map:
        """The map, with its pixel scale."""

    def name(self, item: Any) -> str:
        """What to call it in messages."""

    def stamp(self, item: Any) -> Any:
        """Plain values that change when the map does, so that a resumed run measures it again."""

    def example(self, item: Any) -> Map:
        """A map with the item's shape, type and scale, if one is quicker to get than its own."""
        return self.load(item)

    def paths(self, items: Sequence[Any]) -> Iterable[str]:
        """The files that they are read from, which no output may replace."""
        return ()

    def position(self, item: Any) -> tuple[str, int] | None:
        """If the map is in a file that can only be read forwards: that file, and its place there."""
        return None

    def fetch(self, items: Sequence[Any]) -> Iterator[Any]:
        """The items in turn, ready for `load`. Those of such a file get their data from one pass."""
        return iter(items)
