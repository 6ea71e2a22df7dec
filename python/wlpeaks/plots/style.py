"""What the figures have in common."""

from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure

from wlpeaks._runtime.outputs import atomic_output
from wlpeaks._types import Array, PathLike

# The palette of Okabe and Ito, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_SYMBOLS = {"omega_m": r"$\Omega_\mathrm{m}$", "sigma_8": r"$\sigma_8$", "S8": "$S_8$"}


def label(name: str) -> str:
    """A parameter's symbol. Any other name stays text, even with dollar signs in it."""
    return _SYMBOLS.get(name, name.replace("$", r"\$"))


def panels(
    rows: int, cols: int, width: float = 3.3, height: float = 3.0, **share: Any
) -> tuple[Figure, Array]:
    """A figure and its 2-D array of axes, each about width x height inches."""
    figure = Figure(figsize=(cols * width, rows * height), layout="constrained")
    return figure, style_axes(figure.subplots(rows, cols, squeeze=False, **share))


def style_axes(axes: Array) -> Array:
    for ax in axes.flat:
        ax.tick_params(direction="in", top=True, right=True, which="both")
    return axes


def add_remarks(figure: Figure, remarks: Iterable[str]) -> None:
    if lines := list(dict.fromkeys(remarks)):
        figure.suptitle("\n".join(map(label, lines)), fontsize="small", wrap=True)


def save(figure: Figure, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the figure in the format that the name ends with."""
    with atomic_output(path, overwrite) as draft:
        figure.savefig(draft, dpi=170, format=draft.suffix[1:] or "png")
