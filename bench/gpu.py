"""wlpeaks on a GPU. Usage: python bench/gpu.py [kernels job training rivals], or through gpu.sh.

On the emulated GPU it is a rehearsal, with tiny maps that stay on the host.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import wlpeaks as wl
from gpu_rivals import by_scatter, by_sums, wl_stats_counts
from timing import EDGES, best_times, heading, make_maps, row, run_sections
from wlpeaks import _native

IS_REHEARSAL = "emulated GPU" in _native.cuda_devices()
TORCH_DEVICE = "cpu" if IS_REHEARSAL else "cuda"
SIDES = (48,) if IS_REHEARSAL else (1024, 204, 102)
PIXELS = 2**16 if IS_REHEARSAL else 2**30
# The share of the copy bandwidth (bytes read plus bytes written) at which 1024² maps should be read.
TARGETS = {"height": 0.7, "laplace1": 0.7, "roberts": 0.5, "sobel": 0.35}


def resident_maps(side: int, pixels: int = PIXELS) -> torch.Tensor:
    some = torch.from_numpy(make_maps(max(pixels // 64 // side**2, 1), side, side))
    return some.to(TORCH_DEVICE).repeat(8 if IS_REHEARSAL else 64, 1, 1)


def ours(function: Callable[..., Any], maps: torch.Tensor, *arguments: Any, **how: Any) -> Any:
    return torch.as_tensor(
        function(maps.numpy() if IS_REHEARSAL else maps, *arguments, device="cuda", **how)
    )


def seconds(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    def waited() -> None:
        function(*arguments, **keywords)
        if not IS_REHEARSAL:
            torch.cuda.synchronize()

    return best_times(waited)[0]


def kernels() -> None:
    title = f"{_native.cuda_devices()[0]}, {4 * PIXELS / 1e9:.1f} GB of float32 maps on the device:"
    heading(title, "Map", "Job", "GB/s, read and written", "Share of copy", "Target")
    for side in SIDES:
        maps = resident_maps(side)
        copy = 2 * maps.nbytes / seconds(torch.empty_like(maps).copy_, maps)
        for measure, target in TARGETS.items():
            rate = maps.nbytes / seconds(ours, wl.peak_counts, maps, measure, EDGES)
            row(
                f"{side}²",
                f"`{measure}`",
                rate / 1e9,
                rate / copy,
                target if side == 1024 else None,
            )
        for name, function, how in [
            ("`smooth` by 1 pixel", wl.smooth, {"scale_arcmin": 1}),
            ("`smooth` by 4 pixels", wl.smooth, {"scale_arcmin": 4}),
            ("`add_shape_noise`", wl.add_shape_noise, {"seed": 1}),
        ]:
            rate = 2 * maps.nbytes / seconds(ours, function, maps, pixel_arcmin=1, **how)
            row(f"{side}²", name, rate / 1e9, rate / copy, None)


def rivals() -> None:
    heading(
        "Their time over that of wlpeaks; the targets on 1024² maps are 2 and 20:",
        *("Map", "Measure", "The best torch.compile", "wl-stats-torch's peak heights"),
    )
    torch._dynamo.config.recompile_limit = 64
    backend = "eager" if IS_REHEARSAL else "inductor"
    compiled = [torch.compile(f, dynamic=False, backend=backend) for f in (by_sums, by_scatter)]
    for side in SIDES:
        maps = resident_maps(side, PIXELS // 4)
        package = seconds(wl_stats_counts, maps[:8]) * len(maps) / 8
        for measure in TARGETS:
            counts = partial(ours, wl.peak_counts, maps, measure, EDGES)
            best = None
            if side == SIDES[0]:  # Each compilation takes most of a minute.
                assert all((f(maps, measure) - counts()).abs().max() < 20 for f in compiled)
                best = min(seconds(f, maps, measure) for f in compiled)
            own = seconds(counts)
            row(f"{side}²", f"`{measure}`", best and best / own, package / own)


def _suite(side: int, pixels: int) -> wl.Suite:
    """Sixteen cosmologies in host memory, each with rolled copies of one mock map."""
    mocks = wl.mock_suite(16, 1, pixels=side, field_deg=side / 60)
    copies = range(max(pixels // (16 * side**2), 10))
    firsts = (model.load(0).data for model in mocks)
    maps = np.array([[np.roll(kappa, i, -1) for i in copies] for kappa in firsts])
    return wl.array_suite(maps, mocks.parameters, 1.0)


def job() -> None:
    library = getattr(_native.gpu_fourier.library(0), "__name__", "the host")
    heading(
        f"The default job with `lsst` noise from host memory, with FFTs by {library}; the target is 3:",
        *(
            "Map",
            f"{_native.available_cores()} cores, ns a pixel",
            "GPU",
            "Speed-up",
            "GPU, one thread",
        ),
    )
    for side in SIDES:
        suite = _suite(side, PIXELS)
        few = wl.Suite([model.take(slice(1)) for model in suite], "few")
        measure = partial(
            wl.measure, suite, wl.measure(few, survey="lsst").pipeline.statistics, "lsst"
        )
        np.testing.assert_allclose(measure(device="cuda").values, measure().values, rtol=1e-4)
        jobs = measure, partial(measure, device="cuda"), partial(measure, device="cuda", threads=1)
        cpu, gpu, alone = (1e9 * t / suite.n_maps / side**2 for t in best_times(*jobs, rounds=3))
        row(f"{side}²", cpu, gpu, cpu / gpu, alone)


def training() -> None:
    heading(
        "Training with `lsst` noise, in its second epoch:",
        *("Map", "Network", "Recipe", "Training maps a second", "Seconds in all"),
    )
    for side in SIDES:
        suite = _suite(side, PIXELS // 8)
        # The default recipe is in bfloat16, and the paper's in float32.
        for network, recipe in [("compact", "default"), ("ribli", "default"), ("ribli", "paper")]:
            start = time.perf_counter()
            trained = wl.cnn.train(
                suite, None, network, "lsst", recipe=recipe, epochs=2, device=TORCH_DEVICE
            )
            epoch = trained.history[1]["seconds"] - trained.history[0]["seconds"]
            rate = len(trained.split["train"]) * len(suite) / epoch
            row(f"{side}²", network, recipe, rate, time.perf_counter() - start)


if __name__ == "__main__":
    if not (IS_REHEARSAL or (torch.cuda.is_available() and _native.cuda_devices())):
        sys.exit("bench/gpu.py needs a GPU, and CUDA builds of wlpeaks and torch")
    warnings.simplefilter("ignore", wl.DataWarning)
    run_sections([kernels, job, training, rivals], sys.argv[1:])
