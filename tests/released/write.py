"""Writes the files in 0.1.0/. Run it with that version (commit c5eb48f) installed, and torch."""

import gzip
import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import jobs
import wlpeaks as wl

FOLDER = Path(__file__).with_name("0.1.0")


def write_summaries(scratch):
    numbers = {}
    for name, (suite, settings) in jobs.measurements(FOLDER).items():
        summaries = wl.measure(suite, **settings, output=FOLDER / f"{name}.h5")
        numbers[name] = summaries.measure(jobs.new_map(suite), add_noise=True).tolist()
    like = wl.Summaries.load(FOLDER / "like.h5")
    numbers["observed"] = like.measure(wl.read_map(FOLDER / "mass_map.fits")).tolist()
    vectors = [jobs.sky((20, 4)).astype(float) + np.add([m, s] * 2, 1) for m, s in jobs.COSMOLOGIES]
    omega_m, sigma_8 = np.transpose(jobs.COSMOLOGIES)
    foreign = wl.Summaries.from_arrays(vectors, {"omega_m": omega_m, "sigma_8": sigma_8})
    foreign.save(FOLDER / "foreign.h5")
    posterior = wl.Emulator(foreign).posterior(vectors[0][0], quiet=True)
    few = {name: values[::40] for name, values in posterior.samples.items()}
    weights = posterior.weights[::40] / posterior.weights[::40].sum()
    thinned = replace(
        posterior, samples=few, weights=weights, log_density=posterior.log_density[::40]
    )
    thinned.save_chains(FOLDER / "chain")
    numbers["chain"] = thinned.mean
    for side in (20, 30):
        np.save(scratch / f"{side}.npy", jobs.sky((side, side)))
    wl.measure(wl.open_suite(scratch), output=FOLDER / "loose.h5")
    return numbers


def write_journal(suite, name, loads):
    """That of a run which was stopped after its first cosmology, and so many readings of maps."""

    def stop(source, item):
        if len(loaded) >= loads:
            raise KeyboardInterrupt
        loaded.append(item)
        return load(source, item)

    kind = type(suite[0].source)
    load, loaded, kind.load = kind.load, [], stop
    with suppress(KeyboardInterrupt):
        wl.measure(suite, **jobs.JOURNALLED, output=FOLDER / name)
    kind.load = load


def write_checkpoints(scratch):
    """Large layers keep one row in 16, so that the files compress."""

    def save(network, path, overwrite):
        if path.name == "network.h5":
            copy = wl.cnn.TrainedNetwork(**vars(network))
            copy.resume = {name: values.copy() for name, values in network.resume.items()}
            weights = [values.numpy() for values in network.network.state_dict().values()]
            for values in [*weights, *copy.resume.values()]:
                if values.size > 1000:
                    values[np.arange(len(values)) % 16 > 0] = 0
            name = "network_unfinished.h5" if network.test is None else "network_finished.h5"
            if not (scratch / name).exists():
                write(copy, scratch / name)
                (FOLDER / f"{name}.gz").write_bytes(gzip.compress((scratch / name).read_bytes()))

    write, wl.cnn.TrainedNetwork.save = wl.cnn.TrainedNetwork.save, save
    network = wl.cnn.train(jobs.training_suite(), scratch / "network.h5", **jobs.TRAINING)
    predicted = network.predict(jobs.sky((16, 16)), 1.0, add_noise=True)
    return {"network": {name: float(value) for name, value in predicted.items()}}


if __name__ == "__main__":
    for name, settings in jobs.MASS_MAPS.items():
        wl.write_mass_map(FOLDER / f"{name}.fits", wl.mass_map(jobs.catalogue(), **settings))
    for name, settings in jobs.forecasts().items():
        wl.forecast(**settings, output=FOLDER / f"{name}.json")
    write_journal(jobs.training_suite(), "journal.h5", 30)
    write_journal(jobs.suite(16, 16, maps=10), "journal_of_arrays.h5", 51)
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        scratch = Path(Path(scratch).name)
        numbers = write_summaries(scratch) | write_checkpoints(scratch)
    (FOLDER / "numbers.json").write_text(json.dumps(numbers) + "\n")
