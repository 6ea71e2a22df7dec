"""Outputs replace no input, damage is noticed, and awkward file systems do no harm."""

import errno
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_array_equal

import wlpeaks as wl
from helpers import assert_same, cluster_field, mass_map
from wlpeaks import _native


@pytest.fixture
def here(tmp_path, monkeypatch, summaries, suite_folder):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(suite_folder, "suite")
    shutil.copy(first := sorted(Path("suite").glob("*/*"))[0], "map.fits")
    os.link(first, "twin.h5")
    Table(cluster_field(8, 600)).write("galaxies.fits")
    summaries.save("run.txt")
    Path("runs.csv").write_text("path,Om\nmap.fits,0.3\n")
    Path("own.py").write_text("def f(maps): return maps.max(axis=1)")
    np.save("mask.npy", np.ones((64, 64)))
    np.save("kernel.npy", np.eye(3))


@pytest.mark.parametrize(
    "command",
    [
        "massmap galaxies.fits --no-flip-e2 -o suite/../galaxies.fits",
        "peaks map.fits -o map.fits",
        "measure suite -o twin.h5",
        "measure suite --exclude 0.2,0.6 -o twin.h5",
        "measure runs.csv -o runs.csv",
        "measure runs.csv -o map.fits",
        "measure suite --mask mask.npy -o mask.npy",
        "measure suite --measure kernel.npy -o kernel.npy",
        "measure suite --measure own.py:f -o own.py",
        "forecast suite -o twin.h5",
        "train suite -o twin.h5",
        "fit run.txt map.fits --chains run",
    ],
)
def test_an_input_is_never_an_output(run, here, command):
    if command.startswith("train"):
        pytest.importorskip("torch")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert "is also an input" in run(*command.split(), "--overwrite", fails=True)[1]
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_nor_in_python(here):
    np.save("maps.npy", np.ones((4, 8, 8)))
    mapped = wl.array_suite(np.load("maps.npy", mmap_mode="r")[:2], {"a": [1, 2]})
    for suite, output in [(mapped, "maps.npy"), (wl.open_suite("runs.csv"), "map.fits")]:
        with pytest.raises(FileExistsError, match="also an input"):
            wl.measure(suite, output=output, overwrite=True)


@pytest.mark.parametrize(
    "make",
    [os.mkfifo, os.mkdir, lambda p: os.symlink("own.py", p), lambda p: os.symlink("none", p)],
)
def test_only_a_regular_file_is_replaced(here, summaries, make):
    make("out")
    before = os.lstat("out")
    with pytest.raises(OSError, match="out is a"):
        summaries.save("out", overwrite=True)
    assert os.lstat("out").st_ino == before.st_ino


def test_damage_anywhere_in_summaries_is_noticed_or_harmless(suite_folder, tmp_path, rng):
    survey = wl.Survey(mask=np.eye(64) == 0)
    saved = wl.measure(
        wl.open_suite(suite_folder), "height", survey, bins=3, output=(path := tmp_path / "a.h5")
    )
    intact, refused = path.read_bytes(), 0
    for at in rng.choice(np.flatnonzero(np.frombuffer(intact, "u1")), 150):
        path.write_bytes(intact[:at] + bytes([intact[at] ^ 1]) + intact[at + 1 :])
        try:
            found = wl.Summaries.load(path)
        except wl.InputError as error:
            refused += "a.h5: it is damaged" in str(error)
            continue
        assert_same(found, saved)
        assert found.pipeline.statistics == saved.pipeline.statistics and found.area == saved.area
        assert_array_equal(found.pipeline.survey.mask, survey.mask)
    assert refused > 120


@pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyWarning")
def test_fits_files_carry_checksums_that_are_checked(run, tmp_path, rng):
    wl.write_map(tmp_path / "small.fits", rng.normal(size=(20, 21)).astype("f4"), 1.0)
    wl.write_map(tmp_path / "large.fits", rng.normal(size=(400, 400)), 1.0)
    wl.write_mass_map(tmp_path / "mass.fits", mass_map(cluster_field(8, 600), keep_galaxies=True))
    run("peaks", tmp_path / "small.fits", "-o", tmp_path / "peaks.fits")
    for path in tmp_path.glob("*.fits"):
        with fits.open(path) as hdus:
            assert {(hdu.verify_checksum(), hdu.verify_datasum()) for hdu in hdus} == {(1, 1)}
            places = [
                at
                for hdu in hdus
                for at in (hdu.fileinfo()["datLoc"] + 40, hdu.fileinfo()["hdrLoc"] + 79)
            ]
        read, intact = wl.read_mass_map if path.stem == "mass" else wl.read_map, path.read_bytes()
        for at in places * (path.stem != "peaks"):
            path.write_bytes(intact[:at] + bytes([intact[at] ^ 1]) + intact[at + 1 :])
            with pytest.raises(wl.InputError, match=f"{path.name}: it is damaged"):
                read(path)


def test_an_edited_map_opens_with_new_checksums(tmp_path):
    wl.write_map(tmp_path / "a.fits", np.eye(9), 1.0)
    data, header = fits.getdata(tmp_path / "a.fits", header=True)
    fits.writeto(tmp_path / "b.fits", 2 * data, header, checksum=True)
    assert_array_equal(wl.read_map(tmp_path / "b.fits"), 2 * np.eye(9))


@pytest.mark.parametrize("words", [0, 1, 17, 600_001])
def test_the_fits_sum(device, words, rng):
    for values in (rng.integers(2**32, size=words), np.full(words, 2**32 - 1)):
        found = _native.fits_sum(values.astype(">u4").view("u1"))
        assert found == ((sum(values.tolist()) - 1) % (2**32 - 1) + 1 if words else 0)


@pytest.mark.parametrize("code", [524, errno.ENOLCK, errno.EINVAL])
def test_a_file_system_with_no_locks(suite_folder, summaries, tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert_same(wl.measure(wl.open_suite(suite_folder), output=tmp_path / "a.h5"), summaries)


def test_a_file_system_with_no_mmap(tmp_path, monkeypatch, rng):
    def refuse(*_, **__):
        raise OSError(errno.ENODEV, "no mmap")

    maps, galaxies = rng.normal(size=(2, 400, 400)), cluster_field(8, 600)
    wl.write_map(tmp_path / "a.fits", maps[0])
    Table(galaxies).write(tmp_path / "galaxies.fits")
    (tmp_path / "t.csv").write_text("Om,si\n.2,.8\n.3,.8")
    with open(os.devnull) as unmappable:
        assert _native.mapped_bytes(unmappable.fileno(), 100) is None
    monkeypatch.setattr("mmap.mmap", type("mmap", (), {"__new__": refuse}))
    monkeypatch.setattr(_native, "mapped_bytes", lambda *_: None)
    assert_array_equal(wl.read_map(tmp_path / "a.fits"), maps[0])
    assert_array_equal(mass_map(tmp_path / "galaxies.fits").e, mass_map(galaxies).e)
    for order in "CF":
        np.save(tmp_path / "a.npy", np.array(maps, order=order))
        assert_array_equal(
            wl.open_suite(tmp_path / "a.npy", labels=tmp_path / "t.csv")[1].load(0), maps[1]
        )


def test_large_maps_hold_no_file_open(tmp_path):
    wl.write_map(tmp_path / "a.fits", np.eye(400))
    model, before = wl.open_suite(tmp_path)[0], len(os.listdir("/dev/fd"))
    maps = [model.load(0) for _ in range(30)]
    assert len(os.listdir("/dev/fd")) <= before and maps[-1].data.sum() == 400


def test_an_unreadable_folder_beside_a_suite(here, monkeypatch):
    def listdir(path, real=os.listdir):
        if str(path).endswith("private"):
            raise PermissionError(errno.EACCES, "denied", path)
        return real(path)

    os.mkdir("suite/private")
    monkeypatch.setattr(os, "listdir", listdir)
    assert wl.open_suite("suite").n_maps == 160


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_hdf5_files_that_a_notebook_holds_open(here, summaries, mode):
    galaxies = cluster_field(8, 600)
    with h5py.File("a.h5", "w") as file:
        file.update(galaxies | {"kappa": np.eye(9)})
    with h5py.File("run.txt", mode), h5py.File("a.h5", mode):
        assert_same(wl.Summaries.load("run.txt"), summaries)
        assert_array_equal(wl.read_map("a.h5"), np.eye(9))
        assert_array_equal(mass_map("a.h5").e, mass_map(galaxies).e)
