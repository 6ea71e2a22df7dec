import os
import resource

import numpy as np
import pytest

import wlpeaks as wl


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def contents(suite):
    return [
        (
            dict(m.parameters),
            m.realisations.tolist(),
            [os.path.basename(m.name(i)) for i in range(len(m))],
        )
        for m in suite
    ]


def test_the_columbia_layout_with_its_clutter(tmp_path):
    a, b = "Om0.260_si0.800/", "Om0.430_si0.520/"
    touch(tmp_path, a + "WLconv_z1.00_0010r.fits", a + "WLconv_z1.00_0002r.FITS", a + "mask.fits")
    touch(
        tmp_path, a + "._WLconv_z1.00_0003r.fits", a + "notes.txt", a + "WLshear_z1.00_0002r.fits"
    )
    touch(tmp_path, b + "WLconv_z1.00_0007r.fits", b + "WLconv_z1.00_0007r.fits.gz")
    touch(tmp_path, "README", ".DS_Store", "plots/a.png")
    suite = wl.open_suite(tmp_path)
    assert contents(suite) == [
        (
            {"omega_m": 0.26, "sigma_8": 0.8},
            [2, 10],
            ["WLconv_z1.00_0002r.FITS", "WLconv_z1.00_0010r.fits"],
        ),
        ({"omega_m": 0.43, "sigma_8": 0.52}, [7], ["WLconv_z1.00_0007r.fits"]),
    ]
    assert any("mask.fits" in note for note in suite.skipped)
    assert contents(wl.open_suite(tmp_path, exclude=[(0.43, 0.52)])) == contents(suite)[:1]
    assert contents(suite.without({"Om": 0.26})) == contents(suite)[1:]
    with pytest.raises(wl.InputError, match="nearest has omega_m=0.43"):
        suite.without((0.44, 0.52))


def test_a_misnamed_folder_of_maps_is_not_passed_over_in_silence(tmp_path):
    touch(tmp_path, "Om0.3_si0.8/a.npy", "fiducial/a.npy")
    with pytest.warns(wl.DataWarning, match="left out fiducial"):
        wl.open_suite(tmp_path)


@pytest.mark.parametrize(
    ("ending", "values"),
    [
        ("w-1", {"w": -1}),
        ("w0-0.9", {"w0": -0.9}),
        ("w0_-0.9_mnu0", {"w0": -0.9, "m_nu": 0}),
        ("As2.1e-9", {"A_s": 2.1e-9}),
        ("Maps10", {}),
    ],
)
def test_further_parameters_in_a_folders_name(tmp_path, ending, values):
    touch(tmp_path, f"Om0.3_si0.8_{ending}/a.npy")
    assert wl.open_suite(tmp_path)[0].parameters == {"omega_m": 0.3, "sigma_8": 0.8} | values


def test_identifiers_and_look_alikes_are_not_taken_for_parameters(tmp_path):
    touch(tmp_path, "a.npy")
    (tmp_path / "t.csv").write_text(
        "path,cosmo_id,Run,seed,realisation,Omega_m(h^2),M_nu (eV)\na.npy,1,2,3,4,0.1,0"
    )
    assert contents(wl.open_suite(tmp_path / "t.csv")) == [
        ({"omega_m(h^2)": 0.1, "m_nu": 0}, [4], ["a.npy"])
    ]


def test_sister_suites_and_source_redshifts(tmp_path):
    folder = "Om0.260_Ode0.740_w-0.800_wa0.000_si0.800/"
    touch(tmp_path, folder + "WLconv_z1.00_0001r.fits", folder + "WLconv_z2.00_0001r.fits")
    with pytest.raises(wl.InputError, match="z = 1, 2; choose one with `redshift=`"):
        wl.open_suite(tmp_path)
    values = {"omega_m": 0.26, "omega_de": 0.74, "w": -0.8, "wa": 0, "sigma_8": 0.8}
    assert contents(wl.open_suite(tmp_path, redshift=2)) == [
        (values, [1], ["WLconv_z2.00_0001r.fits"])
    ]


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("om0.3_sigma80.8", "sigma_8"),
        ("Omega_m=0.3_sigma_8=0.8", "sigma_8"),
        ("run_Om_0.3_S80.8", "S8"),
    ],
)
def test_other_spellings_of_a_folder(tmp_path, folder, name):
    touch(tmp_path, f"{folder}/a.npy")
    assert wl.open_suite(tmp_path)[0].parameters == {"omega_m": 0.3, name: 0.8}


CLEAN = "path,omega_m,sigma_8\nm/a_1.npy,0.3,1.134\nm/a_2.npy,0.3,1.134\nm/b_2.npy,0.25,0.8\n"
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace("0.", "0,")
    .replace("1.1", "1,1"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "    "),
    "spaces": CLEAN.replace(",", " , "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "spelling": CLEAN.replace("path,omega_m,sigma_8", '"Path",Omega M,SIGMA8'),
    "title": "Runs, by path and date\n\n" + CLEAN,
    "comments": "# " + CLEAN.replace("\nm/b", "\n# more\n\n,,\nm/b"),
    "index and notes": ",path,Om,si,notes\n0,m/a_2.npy,.3,1.134,x\n"
    "1,m/a_1.npy,.3,1.134\n2,m/b_2.npy,.25,.8,\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them(tmp_path, form):
    touch(tmp_path, "m/a_1.npy", "m/a_2.npy", "m/b_2.npy")
    (tmp_path / "suite.csv").write_bytes(SAVED[form].encode())
    assert contents(wl.open_suite(tmp_path / "suite.csv")) == [
        ({"omega_m": 0.3, "sigma_8": 1.134}, [1, 2], ["a_1.npy", "a_2.npy"]),
        ({"omega_m": 0.25, "sigma_8": 0.8}, [2], ["b_2.npy"]),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,omega_m\na.npy,0.3", "path column.*name, omega_m"),
        ("path,omega_m\na.npy,", "line 2: omega_m is ''"),
        ("path,omega_m\na.npy,0,3", "line 2: 3 values"),
        ("path;sigma_8\na.npy;1,134", "decimal point"),
        ("path,omega_m\nb.npy,0.3", "line 2: there is no file"),
        ("path,omega_m\na.npy,0.3\n./a.npy,0.4", "listed twice"),
        ("path,Om,omega_m\na.npy,0.3,0.3", "two columns"),
        ("path,omega_m,realisation\na.npy,0.3,1.5", "whole"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, text, message):
    touch(tmp_path, "a.npy")
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(wl.InputError, match=message):
        wl.open_suite(tmp_path / "t.csv")


def test_s8_is_not_taken_for_sigma_8(tmp_path):
    touch(tmp_path, "a.npy")
    (tmp_path / "t.csv").write_text("path,Om,S_8\na.npy,0.2,0.8")
    assert list(wl.open_suite(tmp_path / "t.csv").parameters) == ["omega_m", "S8"]
    with pytest.raises(wl.InputError, match="holds no maps"):
        wl.open_suite(tmp_path / "t.csv", exclude=[(0.2, 0.8 * 1.5**0.5)])


@pytest.mark.slow
def test_5000_files_under_a_limit_of_64_open_files(tmp_path, rng):
    folder = tmp_path / "Om0.300_si0.800"
    folder.mkdir()
    kappa = rng.normal(size=(8, 8))
    for suffix in (".fits", ".fits.gz"):
        wl.write_map(tmp_path / f"a{suffix}", kappa)
    np.savez(tmp_path / "a.npz", kappa)
    for i in range(5000):
        suffix = [".fits", ".fits.gz", ".npz"][i % 3]
        (folder / f"map_{i}{suffix}").write_bytes((tmp_path / f"a{suffix}").read_bytes())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        summaries = wl.measure(wl.open_suite(tmp_path), "height", bins=[-9, 9], threads=4)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert summaries.values[0].tolist() == [[len(wl.find_peaks(kappa)["row"])]] * 5000
