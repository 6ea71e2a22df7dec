"""Warp instructions a pixel, from running the kernels' sm_90 machine code on the CPU.

Usage: PYTHONPATH=build/emulated/site python bench/instructions.py [counting others registers quick]

tests/native/emulate.sh makes that folder. nvcc and nvdisasm must be on the PATH; the second is also on
PyPI, as nvidia-cuda-nvdisasm. It fails if a result is not the CPU's, or if a target is missed.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import wlpeaks as wl
from sass import listing, machine
from timing import EDGES, heading, make_maps, row, run_sections
from wlpeaks import _native

SOURCES = Path(__file__).parents[1] / "csrc"
TARGETS = {"height": 2.0, "laplace1": None, "roberts": 2.7, "sobel": None}
# An H100 issues a warp instruction a cycle in each quarter of its 132 multiprocessors, at 1.98 GHz.
ISSUED_A_SECOND = 4 * 132 * 1.98e9
COPY_BYTES_A_SECOND = 3.0e12
Runner = ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 3, ctypes.c_void_p, ctypes.c_size_t)


@cache
def compiled(source: str) -> tuple[dict[str, listing.Kernel], str]:
    """A file's kernels, with the options of cmake/Cuda.cmake, and the assembler's report."""
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernels.cubin")
        options = ["-std=c++17", "-O3", "-DNDEBUG", "--fmad=false", "-arch=sm_90", "-Xptxas=-v"]
        command = [
            "nvcc",
            *options,
            "-cubin",
            f"-I{SOURCES}",
            SOURCES / "cuda" / source,
            "-o",
            cubin,
        ]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        return listing.kernels(cubin), report


def instructions(source: str, name: str, job: Callable[..., Any], pixels: int) -> float:
    """For a job of one launch, whose float32 kernel has this name."""
    (kernel,) = (own for mangled, own in compiled(source)[0].items() if f"{name}If" in mangled)
    issued: Counter[str] = Counter()

    def run(blocks: int, threads: int, shared_bytes: int, parameters: int, size: int) -> None:
        issued.update(
            machine.run(kernel, blocks, threads, shared_bytes, ctypes.string_at(parameters, size))
        )

    emulator, runner = ctypes.CDLL(_native.cuda_module().__file__), Runner(run)
    emulator.emulated_set_runner(runner)
    found = job(device="cuda")
    emulator.emulated_set_runner(None)
    np.testing.assert_array_equal(found, job(device="cpu"))
    return issued.total() / pixels


def _limits(each: float, bytes_a_pixel: int) -> list[float]:
    rate = ISSUED_A_SECOND / each
    return [rate / 1e9, rate * bytes_a_pixel / COPY_BYTES_A_SECOND]


_COLUMNS = ("Instructions a pixel", "Limit on an H100, Gpixel/s", "Limit ÷ copy bandwidth")


def counting(sides: tuple[int, ...] = (512, 204, 102)) -> None:
    heading("The counting kernel, on float32 maps:", "Map", "Measure", *_COLUMNS)
    for side in sides:
        maps = make_maps(1, side, side)
        for measure, target in TARGETS.items():
            job = partial(wl.peak_counts, maps, measure, EDGES)
            each = instructions("peaks.cu", "count_kernel", job, maps.size)
            row(f"{side}²", measure, each, *_limits(each, 4))
            assert side < 204 or each <= (target or each), (
                f"{measure} misses its target of {target}"
            )


def others(side: int = 512) -> None:
    heading(f"Other work on a float32 map of {side}²:", "Job", *_COLUMNS)
    maps = make_maps(1, side, side)
    mask = np.hypot(*np.indices((side, side)) % 50 - 25) > 5
    counts = partial(wl.peak_counts, maps, "height", EDGES)
    jobs = {
        "`height`, with a hole in every tile": (
            "peaks.cu",
            "count_kernel",
            partial(counts, mask),
            5,
        ),
        "`height`, periodic": ("peaks.cu", "count_kernel", partial(counts, boundary="periodic"), 4),
        "Shape noise": (
            "observing.cu",
            "observe_kernel",
            partial(wl.add_shape_noise, maps, 1, seed=1),
            8,
        ),
    }
    for scale in (1, 4):
        smooth = partial(wl.smooth, maps, scale, 1)
        jobs[f"A Gaussian of {scale} pixel(s)"] = "smoothing.cu", "smooth_kernel", smooth, 8
    for title, (source, name, job, bytes_a_pixel) in jobs.items():
        each = instructions(source, name, job, maps.size)
        row(title, each, *_limits(each, bytes_a_pixel))


def quick() -> None:
    """Enough to check the machine code and the targets. A small map has more edge, so it costs more."""
    counting((204,))
    others(150)


def registers() -> None:
    heading("Every kernel:", "File", "Kernels", "Most registers", "Bytes spilled")
    for source in sorted(SOURCES.glob("cuda/*.cu")):
        kernels, report = compiled(source.name)
        spilled = sum(map(int, re.findall(r"(\d+) bytes spill", report)))
        row(
            source.name, len(kernels), max(map(int, re.findall(r"Used (\d+) reg", report))), spilled
        )
        assert not spilled


if __name__ == "__main__":
    if "emulated GPU" not in _native.cuda_devices():
        sys.exit(__doc__)
    run_sections(
        [counting, others, quick, registers], sys.argv[1:] or ["counting", "others", "registers"]
    )
