"""The public suites' layouts, on stand-ins."""

import shutil
import tarfile

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wlpeaks as wl
from helpers import assert_same
from wlpeaks.suites import members


def pack(path, folder, mode="w"):
    """An archive of the folder's files in a jumbled order."""
    files = sorted(p for p in folder.rglob("*") if p.is_file())
    with tarfile.open(path, mode) as archive:
        for i in np.random.default_rng(0).permutation(len(files)):
            archive.add(files[i], f"./{files[i].relative_to(folder.parent)}")


def test_archives_give_what_their_folders_do(suite_folder, summaries, tmp_path):
    first, second, third, fourth = sorted(suite_folder.iterdir())
    pack(tmp_path / f"{first.name}.tar", first)
    for folder in (second, third, fourth):
        pack(tmp_path / f"{folder.name}.tar.gz", folder, "w:gz")
    shutil.copytree(fourth, tmp_path / fourth.name)
    shutil.copytree(third, tmp_path / third.name, ignore=shutil.ignore_patterns("*_002?r.fits"))
    before, suite = set(tmp_path.rglob("*")), wl.open_suite(tmp_path)
    assert_same(wl.measure(suite), summaries)
    how = {
        "measures": "height",
        "n_maps": 3,
        "surveys": 30,
        "estimator": "template",
        "protocol": "held-out",
    }
    assert (
        wl.forecast(suite, **how)["height"].rmse
        == wl.forecast(wl.open_suite(suite_folder), **how)["height"].rmse
    )
    assert set(tmp_path.rglob("*")) == before and "unpacked" in suite.skipped[0]


@pytest.mark.parametrize(("name", "keep"), [("a.tar.gz", 50_000), ("a.tar", 50_000), ("a.tar", 0)])
def test_a_truncated_archive_is_named(suite_folder, tmp_path, name, keep):
    pack(tmp_path / name, next(suite_folder.iterdir()), "w:gz" if name.endswith("gz") else "w")
    with tarfile.open(tmp_path / name) as archive:
        between_members = archive.getmembers()[3].offset
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[: keep or between_members])
    with pytest.raises(wl.InputError, match=f"{name}: it is truncated"):
        wl.open_suite(tmp_path / name)


def test_the_limit_on_members(suite_folder, tmp_path, monkeypatch):
    pack(tmp_path / "a.tar", suite_folder)
    assert wl.open_suite(tmp_path / "a.tar").n_maps == 160
    monkeypatch.setattr(members, "MAX_MEMBERS", 100)
    with pytest.raises(wl.InputError, match="limits"):
        wl.open_suite(tmp_path / "a.tar")


@pytest.mark.parametrize("packed", [False, True])
def test_massivenus_with_its_table(real_data, tmp_path, packed):
    for name in (
        "mnv0.00000_om0.30000_As2.1000",
        "mnv0.10000_om0.30000_As2.1000",
        "mnv0.06271_om0.38152_As2.2004",
    ):
        folder = tmp_path / f"convergence_gal_{name}"
        for z in (0.5, 1.0):
            wl.write_map(
                folder / f"Maps{10 * z:02.0f}" / f"WLconv_z{z:.2f}_0007r.fits",
                np.full((8, 8), z),
                0.41,
            )
        if packed:
            pack(f"{folder}.tar", folder)
            shutil.rmtree(folder)
    with pytest.raises(wl.InputError, match="z = 0.5, 1"):
        wl.open_suite(tmp_path)
    suite = wl.open_suite(
        tmp_path, redshift=[1, 0.5], labels=real_data / "massivenus_parameters.txt"
    )
    assert dict(zip(suite.parameters["m_nu"], suite.parameters["sigma_8"], strict=True)) == {
        0: 0.8523,
        0.1: 0.8295,
        0.06271: 1.0135,
    }
    assert next(iter(suite[1])).data[:, 0, 0].tolist() == [1, 0.5]
    (tmp_path / "t.csv").write_text("omega_m,sigma_8\n0.3,0.8\n")
    with pytest.raises(wl.InputError, match="no rows for m_nu=0.06271"):
        wl.open_suite(tmp_path, redshift=1, labels=tmp_path / "t.csv")


def test_kappatng(run, tmp_path):
    for cone, number in [(1, 1), (1, 2), (2, 1)]:
        (tmp_path / f"LP{cone:03d}").mkdir(exist_ok=True)
        with h5py.File(
            tmp_path / f"LP{cone:03d}" / f"LP{cone:03d}_run{number:03d}_maps.hdf5", "w"
        ) as file:
            file["header/redshifts"] = np.arange(3)
            for z in (1, 23):
                file.create_dataset(f"z{z:02d}/gamma1", (1024, 1024), "f4")
                file.create_dataset(f"z{z:02d}/kappa", (1024, 1024), "f4", fillvalue=z)
    assert "z01/kappa, z23/kappa); choose one with --key" in run("info", tmp_path, fails=True)[1]
    suite = wl.open_suite(tmp_path, key=["z23", "z01"])
    kappa = suite[0].load(2)
    assert (suite.n_maps, kappa.pixel_arcmin, kappa[:, 0, 0].tolist()) == (3, 300 / 1024, [23, 1])


def test_the_fair_universe_challenge(tmp_path, rng):
    mask = np.zeros((1424, 176), bool)
    mask[100:160, 20:90] = True
    packed, labels = rng.normal(size=(3, 8, mask.sum())).astype("f2"), rng.random((3, 8, 5))
    labels[..., :2] = [[[0.2, 0.7]], [[0.3, 0.8]], [[0.4, 0.6]]]
    for name, array in [
        ("bin2_kappa", packed),
        ("bin2_kappa_noisy_test", packed[0]),
        ("bin2_mask", mask),
        ("label", labels),
    ]:
        np.save(tmp_path / f"{name}.npy", array)
    wl.measure(wl.open_suite(tmp_path), "height", bins=[-9, 1, 9], output=tmp_path / "a.h5")
    summaries = wl.Summaries.load(tmp_path / "a.h5")
    assert {k: v.tolist() for k, v in summaries.parameters.items()} == {
        "omega_m": [0.2, 0.3, 0.4],
        "S8": [0.7, 0.8, 0.6],
    }
    assert_array_equal(summaries.labels["nuisance_2"], labels[..., 3])
    assert_array_equal(
        summaries.values[1][5], wl.peak_counts(packed[1, 5].reshape(60, 70), "height", [-9, 1, 9])
    )
    assert (
        summaries.pipeline.survey.pixel_arcmin == 2 and summaries.pipeline.survey.mask.sum() == 4200
    )


def test_an_array_of_maps_and_one_of_labels(tmp_path, rng):
    maps, labels = rng.normal(size=(6, 9, 9)), np.array([[0.3, 0.8], [0.2, 0.9]] * 3)
    np.save(tmp_path / "maps.npy", maps)
    np.save(tmp_path / "y.npy", labels)
    np.savetxt(tmp_path / "y.csv", labels, delimiter=";", header="Omega_m;sigma8")
    for how in (
        {"labels": tmp_path / "y.npy", "names": ["Om", "sigma_8"]},
        {"labels": tmp_path / "y.csv"},
    ):
        suite = wl.open_suite(tmp_path / "maps.npy", **how)
        assert suite[1].parameters == {"omega_m": 0.2, "sigma_8": 0.9}
        assert_array_equal(list(suite[1]), maps[1::2])
    numbered = np.column_stack([labels, [9, 7, 8, 8, 7, 9]])
    np.savetxt(tmp_path / "y.csv", numbered, header="omega_m sigma_8 realisation")
    model = wl.open_suite(tmp_path / "maps.npy", labels=tmp_path / "y.csv")[0]
    assert model.realisations.tolist() == [7, 8, 9] and (model.load(0).data == maps[4]).all()
    with pytest.raises(wl.InputError, match="`names=`"):
        wl.open_suite(tmp_path / "maps.npy", labels=tmp_path / "y.npy")
    with pytest.raises(wl.InputError, match="needs finite labels"):
        wl.array_suite(maps, {"omega_m": [0.3]})
