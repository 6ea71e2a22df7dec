"""Opening a suite, whatever its layout."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from wlpeaks._types import Cosmology, PathLike
from wlpeaks.errors import InputError
from wlpeaks.io.maps import Files
from wlpeaks.suites.arrays import open_arrays
from wlpeaks.suites.columbia import open_folders
from wlpeaks.suites.grouping import join_parameters
from wlpeaks.suites.kappatng import open_kappatng
from wlpeaks.suites.listing import open_listing
from wlpeaks.suites.loose import open_loose_maps
from wlpeaks.suites.names import UNFINISHED
from wlpeaks.suites.request import Layout, Request
from wlpeaks.suites.stacks import stack_suites
from wlpeaks.suites.suite import Suite

# The first that finds a suite wins. A new layout is a file in this folder, and a place here.
LAYOUTS: tuple[Layout, ...] = (
    open_folders,
    open_kappatng,
    open_arrays,
    open_listing,
    open_loose_maps,
)


def _open(request: Request) -> Suite:
    suite = next(filter(None, (layout(request) for layout in LAYOUTS)), None)
    if suite is None:
        raise InputError(
            f"{request.root} holds neither maps nor folders named like Om0.260_si0.800; "
            "for another layout, give a table with a path column and one for each parameter"
        )
    if request.unused("redshifts"):
        raise InputError(
            f"{request.root} has no redshifts in its names to choose by; for HDF5 groups, use `key=`"
        )
    if request.unused("pixel_mask"):
        raise InputError("`pixel_mask=` is for a .npy array that holds only the unmasked pixels")
    if labels := request.unused("labels"):
        return join_parameters(suite, labels, request.names)
    if request.unused("names"):
        raise InputError(f"{request.root} has no parameters for `names=` to choose; give `labels=`")
    return suite


def open_suite(
    path: PathLike,
    *,
    pixel_arcmin: float | None = None,
    redshift: float | Sequence[float] | None = None,
    exclude: Iterable[Cosmology] = (),
    labels: PathLike | None = None,
    names: Sequence[str] | None = None,
    pixel_mask: PathLike | None = None,
    key: str | Sequence[str] | None = None,
) -> Suite:
    """Find the maps of a suite, without reading them. docs/data.md describes the layouts.

    Parameters
    ----------
    path
        A folder or an archive in the Columbia, MassiveNuS, kappaTNG or FAIR Universe layout; a
        table with a ``path`` column and one for each parameter; or a .npy array of maps. One map, or
        a plain folder of maps, gives a suite with no parameters. Text like
        ``mock:models=20,maps=64`` gives the mocks.
    pixel_arcmin
        The side of a pixel. It replaces what the files say.
    redshift
        The source redshift to use, where the folders hold several. A list gives stacks.
    exclude
        Cosmologies to leave out, each a pair (omega_m, sigma_8) or a mapping of names to values.
    labels
        For an array of maps: a table or a .npy array of their labels. For other suites: a table of
        further parameters, joined on those that both have.
    names
        The columns, or the numbers in the folders' names, that are parameters. One like
        ``s8=sigma_8`` says what it means too. For a .npy array of labels: each column's name.
    pixel_mask
        For an array that holds only the unmasked pixels: the mask.
    key
        The HDU, array or HDF5 group to read in each file. A list gives stacks.
    """
    root = Path(path)
    redshifts = None if redshift is None else np.atleast_1d(redshift).tolist()
    if str(path).partition(":")[0] == "mock" and not root.exists():
        from wlpeaks.suites.mocks.suite import named_mocks

        if pixel_arcmin or labels or names or key or pixel_mask:
            raise InputError("the mocks take their settings like mock:pixels=256,field=3.5")
        return named_mocks(str(path), redshifts).without(*exclude)
    if not root.exists():
        raise FileNotFoundError(f"{root} does not exist; give a suite's folder or table")
    if root.is_dir() and (root / UNFINISHED).exists():
        raise InputError(f"{root} is not completely written; repeat its wlpeaks simulate command")
    names = names.split(",") if isinstance(names, str) else names
    label_file = None if labels is None else Path(labels)
    mask_file = None if pixel_mask is None else Path(pixel_mask)
    suites = [
        _open(Request(root, Files(pixel_arcmin, one), redshifts, label_file, names, mask_file))
        for one in np.atleast_1d(np.array(key, object)).tolist()
    ]
    return stack_suites(suites).without(*exclude)
