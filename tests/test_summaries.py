import json
import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wlpeaks as wl
from helpers import assert_same, observed_by_hand
from wlpeaks import reference


@pytest.fixture
def suite_copy(suite_folder, tmp_path):
    return shutil.copytree(suite_folder, tmp_path / "suite")


def test_a_noisy_survey_is_degrade_then_noise_then_count(suite_folder):
    suite = wl.open_suite(suite_folder)
    summaries = wl.measure(suite, ["height", "sobel"], "lsst", seed=5)
    model, pixel = suite[2], 2 * 30 / 64
    assert summaries.pipeline.survey.pixel_arcmin == pixel
    degraded = reference.degrade(model.load(6).data.astype("f4"), 2)
    noisy = observed_by_hand(summaries, model, 2, 6, degraded)
    noisy -= noisy.mean()
    expected = [
        reference.peak_counts(noisy, s.measure, s.edges) for s in summaries.pipeline.statistics
    ]
    assert_array_equal(summaries.values[2][6], np.concatenate(expected))
    assert_array_equal(summaries.measure(noisy, pixel), summaries.values[2][6])
    assert_array_equal(summaries.select("height").measure(noisy, pixel), expected[0])
    assert min(summaries.coverage.values()) > 0.999


def test_only_the_seed_decides_the_noise(suite_folder):
    suite = wl.open_suite(suite_folder)
    how = {"measures": "height", "survey": "lsst", "bins": np.linspace(-0.1, 0.3, 9)}
    first = wl.measure(suite, **how, threads=1)
    assert_same(wl.measure(suite, **how, threads=3), first)
    assert_same(wl.measure(suite.without((0.2, 0.6)), **how), first.without((0.2, 0.6)))
    assert not np.array_equal(wl.measure(suite, **how, seed=1).values, first.values)


def test_the_file_holds_everything(suite_folder, tmp_path, rng):
    suite = wl.open_suite(suite_folder)
    survey = wl.Survey(1.0, 20, 0.3, mask=rng.random((64, 64)) > 0.002)
    saved = wl.measure(
        suite, ["sobel", rng.normal(size=(3, 5))], survey, boundary="periodic", seed=2**63
    )
    saved.save(tmp_path / "a.h5")
    loaded = wl.Summaries.load(tmp_path / "a.h5")
    assert_same(loaded, saved)
    assert (loaded.area, loaded.coverage, loaded.source) == (
        saved.area,
        saved.coverage,
        saved.source,
    )
    assert loaded.pipeline.statistics == saved.pipeline.statistics and loaded.pipeline.seed == 2**63
    maps = list(suite[0])[:3]
    assert_array_equal(loaded.measure(maps, add_noise=True), saved.measure(maps, add_noise=True))
    with h5py.File(tmp_path / "a.h5") as file:
        assert file.attrs["format_version"] == 2
        assert_array_equal(file["values"][40:80], saved.values[1])
        assert file["parameters"][1].tolist() == [0.26, 0.8]


def test_foreign_vectors_of_uneven_lengths(tmp_path, rng):
    saved = wl.Summaries.from_arrays(
        [rng.random((n, 3)) for n in (5, 9)], {"a/b": [1, 2], "σ": [3, 4]}
    )
    saved.save(tmp_path / "a.h5")
    assert_same(wl.Summaries.load(tmp_path / "a.h5"), saved)
    for values, message in [
        ([np.ones((4, 3)), np.ones((4, 2))], "same bins"),
        ([[[np.nan]]] * 2, "finite"),
    ]:
        with pytest.raises(wl.InputError, match=message):
            wl.Summaries.from_arrays(values, {"a": [1, 2]})
    with pytest.raises(wl.InputError, match="each of 2 models"):
        wl.Summaries.from_arrays(saved.values, {"a": [1, 2, 3]})


def test_an_existing_file_survives(summaries, tmp_path, monkeypatch):
    path = tmp_path / "a.h5"
    path.write_text("precious")
    with pytest.raises(FileExistsError):
        summaries.save(path)

    def full_disk(*_):
        raise OSError(28, "full")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*a\.h5"):
        summaries.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "precious"


def test_files_that_cannot_be_read(summaries, tmp_path):
    path = tmp_path / "a.h5"
    summaries.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(wl.InputError, match="version 99; upgrade"):
        wl.Summaries.load(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(wl.InputError, match=r"a\.h5: it is damaged"):
        wl.Summaries.load(path)


def test_a_map_that_lost_area_is_left_out_and_listed(suite_copy):
    paths = sorted((suite_copy / "Om0.260_si0.800").iterdir())
    for path, hole in [(paths[3], np.s_[:20]), (paths[4], np.s_[9, 9])]:
        kappa = wl.read_map(path)
        kappa.data[hole] = np.nan
        wl.write_map(path, kappa, overwrite=True)
    with pytest.warns(wl.DataWarning, match="left out 1 map.*0004r"):
        summaries = wl.measure(wl.open_suite(suite_copy))
    assert summaries.realisations[1][:5].tolist() == [1, 2, 3, 5, 6] and len(summaries.skipped) == 1
    with pytest.raises(wl.InputError, match="another mask"):
        summaries.measure(wl.read_map(paths[3]))


@pytest.mark.parametrize("survey", ["noiseless", "lsst"])
def test_an_empty_map_is_left_out_even_under_noise(suite_copy, survey):
    wl.write_map(
        suite_copy / "Om0.260_si0.800" / "WLconv_z1.00_0002r.fits",
        np.zeros((64, 64), "f4"),
        30 / 64,
        overwrite=True,
    )
    with pytest.warns(wl.DataWarning, match="0002r.fits: every pixel is the same"):
        assert wl.measure(wl.open_suite(suite_copy), "height", survey).n_maps == 159


@pytest.mark.parametrize(
    ("side", "scale", "what"), [(60, 30 / 64, "shape"), (64, 0.6, "pixel scale")]
)
def test_maps_of_another_geometry_are_refused(suite_copy, summaries, side, scale, what):
    path = suite_copy / "Om0.400_si0.500" / "WLconv_z1.00_0099r.fits"
    wl.write_map(path, np.zeros((side, side)), scale)
    with pytest.raises(wl.InputError, match=f"0099r.fits has another {what}"):
        wl.measure(wl.open_suite(suite_copy))
    with pytest.raises(wl.InputError, match=f"another {what}"):
        summaries.measure(wl.read_map(path))


def test_bins_that_miss_the_peaks_are_never_silent(suite_folder):
    with pytest.warns(wl.DataWarning, match="bins of height hold only"):
        summaries = wl.measure(wl.open_suite(suite_folder), "height", bins=[0.012, 0.015, 0.02])
    with pytest.warns(wl.DataWarning, match="bins of height hold only"):
        wl.TemplateFit(summaries)


def test_real_maps_give_the_published_counts(real_data):
    suite = wl.open_suite(real_data / "maps")
    summaries = wl.measure(suite, "roberts", bins=wl.paper_edges("roberts"))
    counts = {model.name(0): rows[0] for model, rows in zip(suite, summaries.values, strict=True)}
    for name, expected in json.loads((real_data / "expected_counts.json").read_text()).items():
        assert np.abs(counts[str(real_data / "maps" / name)] - expected["roberts"]).sum() <= 4
    with pytest.raises(wl.InputError, match="no parameters"):
        wl.TemplateFit(summaries)
