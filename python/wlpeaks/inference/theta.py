"""Values of the parameters as users give them, as the rows that the emulator's model takes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.inference.design import Design
from wlpeaks.inference.priors import resolved
from wlpeaks.parameters import canonical_name, with_s8

Theta = ArrayLike | Mapping[str, ArrayLike]


class Points(NamedTuple):
    values: Array  # (n, all the design's parameters)
    shape: tuple[int, ...]  # That of the n points, as they were given.
    omitted: list[int]  # The nuisances that were not given.


def by_name(theta: Theta, fitted: list[str], design: Design) -> Mapping[str, ArrayLike]:
    """An array's last axis is of the fitted parameters, or of the cosmological ones."""
    if isinstance(theta, Mapping):
        return theta
    array = np.asarray(theta, float)
    for names in (fitted, design.cosmological):
        if array.shape[-1:] == (len(names),):
            return dict(zip(names, np.moveaxis(array, -1, 0), strict=True))
    raise InputError(
        f"theta needs a last axis of ({', '.join(fitted)}), not the shape {array.shape}"
    )


def completed(
    theta: Mapping[str, ArrayLike], design: Design, usual: Array, ignored: Iterable[str]
) -> Points:
    """With the `usual` value of each nuisance that is left out. `ignored` names may be given too."""
    if len(set(map(canonical_name, theta))) < len(theta):
        raise InputError("theta gives one parameter twice, in two spellings")
    known = [*with_s8(dict.fromkeys([*design.names, *ignored], 1.0))]
    values = with_s8(
        {resolved(k, known, "a value of"): np.asarray(v, float) for k, v in theta.items()}
    )
    values |= {
        own: values[canonical_name(own)]
        for own in design.names
        if own not in values and canonical_name(own) in values
    }
    if missing := [name for name in design.cosmological if name not in values]:
        raise InputError(f"theta needs a value of {', '.join(missing)}")
    omitted = [i for i, name in enumerate(design.names) if name not in values]
    columns = np.broadcast_arrays(
        *(values.get(name, usual[i]) for i, name in enumerate(design.names))
    )
    return Points(np.stack(columns, axis=-1).reshape(-1, len(columns)), columns[0].shape, omitted)
