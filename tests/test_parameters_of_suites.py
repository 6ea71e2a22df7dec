"""Only a cosmology's own maps are its realisations, and only its parameters are fitted."""

import json
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl

FOLDER = "Om0.3_si0.8"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def suite_of(*names, **how):
    for name in names:
        Path("suite", name).parent.mkdir(parents=True, exist_ok=True)
        Path("suite", name).touch()
    return wl.open_suite("suite", **how)


def labelled(text, count=3, **how):
    """Map i is all i."""
    Path("t.csv").write_text(text)
    np.save("maps.npy", np.arange(count)[:, None, None] + np.zeros((4, 4)))
    return wl.open_suite("maps.npy", labels="t.csv", **how)


@pytest.mark.parametrize(
    ("pattern", "others", "how"),
    [
        ("los{}_kappa.fits", ["los2_gamma1.fits", "los2_e2.fits", "los7_noise.fits"], {}),
        ("map_{}.npy", ["mask_512.npy", "weights_2.npy", "summaries.h5"], {}),
        ("kappa_{}_1024.h5", ["delta_2_1024.h5"], {}),
        ("zs0p5_cone{}.fits", ["zs1p0_cone2.fits"], {"redshift": 0.5}),
        ("z1.0/k_{}.fits", ["z2.0/k_2.fits"], {"redshift": 1}),
        ("kappa/{}.npy", [], {}),
        ("seed9{0}9_map{0}.fits", [], {}),
    ],
)
def test_other_files_are_not_realisations(pattern, others, how):
    names = [pattern.format(number) for number in (2, 10, 7)]
    (model,) = suite_of(*(f"{FOLDER}/{name}" for name in names + others), **how)
    assert model.realisations.tolist() == [2, 7, 10]
    assert all(model.name(i).endswith(pattern.format(n)) for i, n in enumerate([2, 7, 10]))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"{FOLDER}/k_bin1_1.npy", f"{FOLDER}/k_bin2_2.npy"], "two kinds"),
        ([f"{FOLDER}/k_1_fwhm1.5.npy", f"{FOLDER}/k_2_fwhm3.0.npy"], "two kinds"),
        ([f"{FOLDER}/kappa_{n}arcmin.npy" for n in (1, 2)], "two kinds"),
        ([f"{FOLDER}/kappa_{n}_1.npy" for n in ("noise_free", "noisy")], "two kinds"),
        ([f"{FOLDER}/{n}.npy" for n in ("map_1", "map_2", "mean_kappa_100")], "two kinds"),
        (["Om0.3/si0.8/k_1.npy"], "in the names of two folders"),
        ([f"{FOLDER}/clean_1.npy", f"{FOLDER}/noisy_2.npy"], "two kinds"),
        ([f"{FOLDER}/k_{a}_{b}_x.npy" for a in (1, 2) for b in (1, 2)], "realisation number 1"),
        ([f"{FOLDER}/k_1.npy", f"{FOLDER}/k_1.fits"], "realisation number 1"),
        ([f"{FOLDER}/gamma1_1.npy"], "no convergence maps"),
        ([f"{FOLDER}/k_z1.0_1.npy", "Om0.2_si0.8/k_z2.0_1.npy"], "z = 1, 2"),
        ([f"{FOLDER}_z1.0/k_1.npy", f"{FOLDER}_z2.0/k_1.npy"], "z = 1, 2"),
        ([f"{FOLDER}/k_1.npy", f"{FOLDER} (copy)/k_1.npy"], "both hold"),
        (["Om0.3_s80.8/k_1.npy"], "names='Om,s8=sigma_8'"),
        (["Om30_si80/k_1.npy"], "Om = 30, which cannot be"),
        (["Om0.3_0.8/k_1.npy"], "what 0.8 is"),
        (["Om0.3_si0,8/k_1.npy"], "what si0,8 is"),
        ([f"LH{i}_Om0.{i}_si0.8/k_1.npy" for i in range(1, 7)], "lh may just number the runs"),
    ],
)
def test_ambiguous_folders_are_refused(names, message):
    with pytest.raises(wl.InputError, match=message):
        suite_of(*names)


@pytest.mark.parametrize(
    ("folder", "names", "more"),
    [
        ("Om0p3_si0p8", None, {}),
        ("Om0.3si0.8AIA1_cone2_jid48211", None, {"aia": 1}),
        ("Om0.3_si0.8_H0_67_fR0_1e-5", None, {"h0": 67, "fr0": 1e-5}),
        ("Om0.3_si0.8_mwdm3keV_fNL+100", None, {"mwdm": 3, "fnl": 100}),
        ("om0.3-sig8=0.8.old", None, {}),
        ("Om0.3si0.8_L512_v2_512b240", None, {}),
        ("Om0.3_si0.8_n_s0.96_A_s2.1_f0_0.5", None, {"n_s": 0.96, "A_s": 2.1, "f0": 0.5}),
        ("job12 Om0.3 si0.8 AIA-1", None, {"aia": -1}),
        ("Om0.3_s80.8_LH7_1.5", ["Om", "s8=sigma_8"], {}),
    ],
)
def test_a_folder_name_is_read_whole(folder, names, more):
    (model,) = suite_of(f"{folder}/k_1.npy", names=names)
    assert model.parameters == {"omega_m": 0.3, "sigma_8": 0.8} | more


def test_redshifts_in_folders_and_tables_make_stacks():
    for z in (0.5, 1.0):
        wl.write_map(f"suite/{FOLDER}_z{z}/k_1.fits", np.full((4, 4), z))
    rows = "".join(f"suite/{FOLDER}_z{z}/k_1.fits,0.3,0.8,{z}\n" for z in (0.5, 1.0))
    Path("t.csv").write_text("path,Om,si,z_s\n" + rows)
    for path in ("suite", "t.csv"):
        with pytest.raises(wl.InputError, match="z = 0.5, 1; choose"):
            wl.open_suite(path)
        (model,) = wl.open_suite(path, redshift=[1, 0.5])
        assert list(model.parameters) == ["omega_m", "sigma_8"] and model.load(0)[
            :, 0, 0
        ].tolist() == [1, 0.5]


@pytest.mark.parametrize(
    "text",
    [
        "Index,Om,si\n3,.4,.7\n1,.2,.9\n2,.3,.8",
        ",Om,si\n1,.3,.8\n2,.4,.7\n0,.2,.9",
        '"Om" "si"\n"2" .3 .8\n"1" .2 .9\n"3" .4 .7',
        "#,Om,si,CPU hours,slurm_job,Wall time [s],snap_index\n"
        "1,.2,.9,1.5,71,9.1,3\n2,.3,.8,2.5,32,8.2,3\n3,.4,.7,.5,53,7,4",
    ],
)
def test_labels_find_their_maps_and_bookkeeping_is_passed_over(text):
    found = {model.load(0)[0, 0]: model.parameters for model in labelled(text)}
    assert found == {
        i: {"omega_m": m, "sigma_8": s}
        for i, (m, s) in enumerate([(0.2, 0.9), (0.3, 0.8), (0.4, 0.7)])
    }


def test_ambiguous_columns_are_refused_until_they_are_named():
    rows = "".join(f"\n0.{i},0.{9 - i},{7 * i}" for i in range(1, 7))
    with pytest.raises(wl.InputError, match="s8, which is sigma_8 in some"):
        labelled("Om,s8,w" + rows, 6)
    with pytest.raises(wl.InputError, match="lane may just number the runs"):
        labelled("Om,S8,lane" + rows, 6)
    assert list(labelled("Om,s8,lane" + rows, 6, names=["Om", "s8=sigma_8"]).parameters) == [
        "omega_m",
        "sigma_8",
    ]
    assert list(labelled("Om,s8,job" + rows, 6, names=["om", "S8", "job"]).parameters) == [
        "omega_m",
        "S8",
        "job",
    ]
    with pytest.raises(wl.InputError, match="differ in z_src"):
        labelled("Om,z_src\n.2,1\n.2,2\n.3,1")
    with pytest.raises(wl.InputError, match="not in the order of its column run"):
        labelled("run,Om\n2,.2\n0,.3\n1,.4")
    with pytest.raises(wl.InputError, match="s8, which"):
        wl.array_suite(np.zeros((1, 4, 4)), {"om": [0.3], "s8": [0.8]})


@pytest.mark.parametrize("name", ["t.fits", "t.ecsv", "t.hdf5"])
def test_parameters_from_other_kinds_of_table(name):
    np.save("a_1.npy", np.eye(4))
    table = Table({"PATH": ["a_1.npy"], "Om": np.float32([0.3]), "note": ["x"]})
    table.write(name, **{"path": "runs"} if name == "t.hdf5" else {})
    assert wl.open_suite(name)[0].parameters == {"omega_m": 0.3}


def test_s8_is_renamed_in_folders_beside_a_table_and_in_arrays():
    Path("t.csv").write_text("Om,h\n0.3,0.7")
    (model,) = suite_of("Om0.3_s8_0.8/k_1.npy", labels="t.csv", names=["Om", "s8=sigma_8", "h"])
    assert model.parameters == {"omega_m": 0.3, "sigma_8": 0.8, "h": 0.7}
    np.save("maps.npy", np.ones((1, 4, 4)))
    np.save("y.npy", [[0.3, 0.8]])
    assert "sigma_8" in wl.open_suite("maps.npy", labels="y.npy", names="Om,s8=sigma_8").parameters


def test_our_own_output_is_not_a_map_of_its_folder(run):
    wl.write_map(f"{FOLDER}/kappa_1.fits", np.random.default_rng(0).normal(size=(20, 20)))
    for _ in range(2):
        out = run("measure", FOLDER, "-o", f"{FOLDER}/kappa_peaks_2.h5", "--overwrite", "--json")[0]
        assert json.loads(out)["maps"] == 1


def test_choosing_the_fitted_parameters(run, grid_suite, rng):
    plain = wl.measure(
        grid_suite, ["height@2", "power"], wl.Survey(1, 26, noise_uncertainty=0), bins=4
    )
    halves = [np.s_[:30], np.s_[30:]]
    split = wl.Summaries(
        **vars(plain)
        | {
            name: [rows[half] for rows in getattr(plain, name) for half in halves]
            for name in ("values", "realisations")
        }
        | {
            "parameters": {k: v.repeat(2) for k, v in plain.parameters.items()}
            | {"cost": rng.random(24)}
        }
    )
    split.save("a.h5")
    wl.write_map("map.fits", grid_suite[4].load(0))
    names = ["omega_m", "sigma_8"]
    assert wl.Emulator(split, names).names == names and "cost" in wl.Emulator(split).names
    usual = wl.fit(plain, "map.fits", add_noise=True)
    expected = wl.fit(split, "map.fits", add_noise=True, parameters=names).mean
    assert all(abs(expected[k] - usual.mean[k]) < 0.4 * usual.std[k] for k in usual.mean)
    chosen = ["--parameter=Om", "--parameter=sigma_8", "--json"]
    (found,) = json.loads(run("fit", "a.h5", "map.fits", "--add-noise", *chosen)[0])["fits"]
    assert list(found["mean"]) == list(expected) and found["S8"] in (expected["S8"], None)
    assert "cost" not in run("evaluate", "a.h5", "--estimator=template", *chosen)[0]
    assert "not among" in run("fit", "a.h5", "map.fits", "--parameter=h", fails=True)[1]


def test_a_preset_shares_its_galaxies_among_redshift_bins(run):
    assert_allclose(wl.Survey.of("lsst", 4).sigma, 2 * wl.Survey.of("lsst").sigma)
    stack = [
        "mock:models=1,maps=2,pixels=32,field=0.5",
        "--redshift=0.5",
        "--redshift=1",
        "--redshift-bins=2",
    ]
    for options, density in [([], "13"), (["--n-gal=26"], "26")]:
        out = run("measure", *stack, "--survey=lsst", *options, "-o", "a.h5", "--overwrite")[0]
        assert f" {density} galaxies" in out


def test_the_fair_universe_folder_as_downloaded(run, rng):
    mask = np.zeros((1424, 176), bool)
    mask[100:160, 20:90] = True
    maps, labels = rng.normal(0, 0.02, (3, 8, 4200)).astype("f2"), rng.random((3, 8, 5))
    labels[..., :2] = [[[0.2, 0.7]], [[0.3, 0.8]], [[0.4, 0.6]]]
    stem = "WIDE12H_bin2_2arcmin"
    files = {"label": labels / 2, "sampled_label": labels[:2, :4], f"{stem}_mask": mask}
    files |= {f"sampled_{stem}_kappa": maps[:2, :4], f"{stem}_kappa_noisy_test": maps[0, :3]}
    for name, array in files.items():
        np.save(f"{name}.npy", array)
    assert wl.open_suite(".").parameters["S8"].tolist() == [0.7, 0.8]
    np.save(f"{stem}_kappa_newrealization.npy", maps)
    np.save("label_newrealization.npy", labels)
    assert wl.open_suite(".").parameters["S8"].tolist() == [0.7, 0.8, 0.6]
    test = f"{stem}_kappa_noisy_test.npy"
    for found in (wl.read_map(test), list(wl.open_suite(test)[0])):
        assert_array_equal(np.array(found)[:, mask], maps[0, :3])
    assert wl.read_map(test).pixel_arcmin == 2
    run("measure", ".", "-o", "a.h5", "--measure=height", "--bins=3")
    fits = json.loads(run("fit", "a.h5", test, "--each", "--estimator=template", "--json")[0])[
        "fits"
    ]
    assert len(fits) == 4
    np.save("alone.npy", np.zeros((2, 132_019), "f2"))
    with pytest.raises(wl.InputError, match="put the challenge's mask"):
        wl.read_map("alone.npy")


@pytest.mark.parametrize("name", ["t.ecsv", "t.fits", "t.h5"])
def test_a_masked_parameter_is_no_value(name):
    table = Table({"Om": [0.2, 0.3, 0.4], "si": [0.9, 0.8, 0.7]}, masked=True)
    table["si"].mask[1] = True
    how = {"path": "t", "serialize_meta": True} if name == "t.h5" else {}
    table.write(name, serialize_method="data_mask", **how)
    np.save("maps.npy", np.zeros((3, 4, 4)))
    with pytest.raises(wl.InputError, match="si is ''"):
        wl.open_suite("maps.npy", labels=name)
