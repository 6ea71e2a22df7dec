"""A chain as GetDist reads it: ROOT.txt with a row for each sample, ROOT.paramnames, and ROOT.ranges."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wlpeaks._runtime.outputs import atomic_output, check_output, write_text
from wlpeaks._types import Array, PathLike

VERSION = 1
_LATEX = {"omega_m": r"\Omega_\mathrm{m}", "sigma_8": r"\sigma_8", "S8": "S_8", "m_nu": r"M_\nu"}


class StoredChain(NamedTuple):
    weights: Array
    minus_log_posterior: Array
    samples: dict[str, Array]
    derived: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]
    remarks: list[str]  # Comments under the header.


def chain_paths(root: PathLike, overwrite: bool) -> list[Path]:
    stem = str(root).removesuffix(".txt")
    return [check_output(stem + suffix, overwrite) for suffix in (".txt", ".paramnames", ".ranges")]


def write(root: PathLike, stored: StoredChain, overwrite: bool) -> None:
    chain, names, edges = chain_paths(root, overwrite)
    plain = {name: re.sub(r"\W", "_", name) for name in stored.samples}
    lines = []
    for name, plain_name in plain.items():
        marker = "*" if name in stored.derived else ""
        latex = _LATEX.get(name, plain_name.replace("_", " "))
        lines.append(f"{plain_name}{marker} {latex}\n")
    table = np.column_stack([stored.weights, stored.minus_log_posterior, *stored.samples.values()])
    columns = " ".join(["weight", "minuslogpost", *plain.values()])
    header = f"wlpeaks chain, format version {VERSION}: {columns}"
    header = "\n".join([header, *(" ".join(remark.split()) for remark in stored.remarks)])
    ranges = (f"{plain[k]} {low:.9g} {high:.9g}\n" for k, (low, high) in stored.ranges.items())
    with atomic_output(chain, overwrite) as draft:
        np.savetxt(draft, table, "%.9g", header=header, encoding="utf-8")
        write_text(names, "".join(lines), overwrite)
        write_text(edges, "".join(ranges), overwrite)
