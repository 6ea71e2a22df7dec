import gzip
import json

import h5py
import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_array_equal

import wlpeaks as wl

KAPPA = np.random.default_rng(0).normal(size=(30, 30)).astype("f4")
SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"}


def image(path, data=KAPPA, **header):
    fits.PrimaryHDU(data, fits.Header(header)).writeto(path)


def extension(path, kind=fits.ImageHDU, **settings):
    fits.HDUList([fits.PrimaryHDU(), kind(KAPPA, **settings)]).writeto(path)


WRITERS = {
    "a.fits": image,
    "a.fit": image,
    "A.FITS": image,
    "a.fits.gz": image,
    "double.fits": lambda path: image(path, KAPPA.astype(float)),
    "axes.fits": lambda path: image(path, KAPPA[None, None]),
    "long_header.fits": lambda path: image(path, **{f"K{i}": i for i in range(200)}),
    "extension.fits": extension,
    "a.fits.fz": lambda p: extension(
        p, fits.CompImageHDU, compression_type="GZIP_1", quantize_level=0
    ),
    "a.npy": lambda path: np.save(path, KAPPA),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(KAPPA).astype(">f4")),
    "a.npz": lambda path: np.savez_compressed(path, KAPPA),
    "several.npz": lambda path: np.savez(path, shear=2 * KAPPA, Kappa=KAPPA),
    "scalars.npz": lambda path: np.savez(path, z=1.0, field=KAPPA),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_map(tmp_path, name):
    WRITERS[name](tmp_path / name)
    found = wl.read_map(tmp_path / name)
    assert_array_equal(found, KAPPA)
    assert found.pixel_arcmin is None and found.dtype.isnative
    assert wl.read_map(tmp_path / name, pixel_arcmin=0.5).pixel_arcmin == 0.5


def test_a_large_map_is_read_whole_and_can_be_changed(tmp_path):
    large = np.tile(KAPPA, (20, 20))
    image(tmp_path / "a.fits", large)
    assert_array_equal(wl.open_suite(tmp_path)[0].load(0), large)
    wl.read_map(tmp_path / "a.fits").data[:] = 0
    assert_array_equal(wl.read_map(tmp_path / "a.fits"), large)


def test_scaled_integers(tmp_path):
    hdu = fits.PrimaryHDU(KAPPA.copy())
    hdu.scale("int16", bscale=1e-3, bzero=1)
    hdu.writeto(tmp_path / "a.fits")
    assert np.abs(wl.read_map(tmp_path / "a.fits").data - KAPPA).max() < 1e-3


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
@pytest.mark.parametrize(
    ("header", "scale"),
    [
        ({"ANGLE": 3.5}, 7),
        ({"ANGLE": 1}, 2),
        ({"CDELT1": -0.01, "CDELT2": 0.01, "CTYPE1": "RA---TAN"}, 0.6),
        ({"CDELT1": 30, "CDELT2": 30, "CUNIT1": "arcsec"}, 0.5),
        ({"CD1_1": 0.006, "CD1_2": 0.008, "CD2_1": -0.008, "CD2_2": 0.006} | SKY, 0.6),
        ({"CDELT1": 1.0, "CDELT2": 1.0, "PC1_1": -0.01, "PC2_2": 0.01, "CUNIT1": "deg"}, 0.6),
        ({"CDELT1": 1.0, "CDELT2": 1.0}, None),
        ({"CDELT1": 0.01, "CDELT2": 0.01}, None),
        ({"CD1_1": 0.01, "CD2_2": 0.01, "PC1_1": 1, "PC2_2": 1, "CUNIT1": "deg"} | SKY, 0.6),
        ({"CDELT1": 3e4, "CDELT2": 0.5, "CUNIT1": "mas", "CUNIT2": "arcmin"}, 0.5),
        ({"CDELT1": 1e-4, "CDELT2": 1e-4, "CUNIT1": "Radians"}, np.degrees(6e-3)),
        ({"CD1_1": 0.005, "CD2_2": 0.005, "PC1_1": 0.01, "PC2_2": 0.01} | SKY, 0.6),
        ({"CDELT1": 0.01, "CDELT2": 0.01, "CUNIT1": "Mpc"}, None),
    ],
)
def test_pixel_scale(tmp_path, name, header, scale):
    image(tmp_path / name, **header)
    assert wl.read_map(tmp_path / name).pixel_arcmin == pytest.approx(scale)


def plate_carree(dec, step_ra):
    header = {"CTYPE1": "RA---CAR", "CTYPE2": "DEC--CAR", "CRVAL1": 30, "CRVAL2": 0, "CRPIX1": 15.5}
    return header | {"CRPIX2": 15.5 - dec / 0.01, "CDELT1": -step_ra, "CDELT2": 0.01}


def test_the_projection_decides_the_scale(tmp_path):
    image(
        tmp_path / "square.fits", **plate_carree(-60, 0.02)
    )  # A degree of RA is half as long there.
    assert wl.read_map(tmp_path / "square.fits").pixel_arcmin == pytest.approx(0.6, 1e-4)
    image(tmp_path / "narrow.fits", **plate_carree(-60, 0.01))
    with pytest.raises(wl.InputError, match=r"not square \(0.3 by 0.6"):
        wl.read_map(tmp_path / "narrow.fits")
    image(tmp_path / "tall.fits", np.zeros((3000, 30), "f4"), **plate_carree(-60, 0.02))
    with pytest.raises(wl.InputError, match="differ in size"):
        wl.read_map(tmp_path / "tall.fits")
    image(tmp_path / "skewed.fits", CD1_1=0.01, CD1_2=0.006, CD2_2=0.008, **SKY)
    with pytest.raises(wl.InputError, match="skewed"):
        wl.read_map(tmp_path / "skewed.fits")


def test_a_header_belongs_to_its_own_hdu(run, tmp_path):
    def header(**keys):
        return fits.Header(SKY | {"CRPIX1": 11, "CRPIX2": 11} | keys)

    kappa = KAPPA.copy()
    kappa[10, 10] = 8
    fits.HDUList(
        [
            fits.PrimaryHDU(kappa, header(CRVAL1=10, CRVAL2=20, CD1_1=-0.01, CD2_2=0.01)),
            fits.ImageHDU(kappa, header(CRVAL1=300, CRVAL2=-40, CDELT1=-0.03, CDELT2=0.03), "OWN"),
            fits.ImageHDU(kappa, name="BARE"),
            fits.ImageHDU(kappa, fits.Header({"INHERIT": True}), "HEIR"),
        ]
    ).writeto(path := tmp_path / "a.fits")
    for key, scale, ra in [("OWN", 1.8, 300), ("BARE", None, None), ("HEIR", 0.6, 10)]:
        assert wl.read_map(path, key=key).pixel_arcmin == pytest.approx(scale)
        top = json.loads(run("peaks", path, "--key", key, "--json")[0])["peaks"][0]
        assert top.get("ra") == pytest.approx(ra)
    with pytest.raises(wl.InputError, match="no OTHER, only PRIMARY, OWN"):
        wl.read_map(path, key="OTHER")


@pytest.mark.parametrize(
    ("good", "odd"),
    [
        (b"'RA---TAN'", b"RA---TAN  "),
        (b"CDELT1 ", b"cdelt1 "),
        (b"    0.01", b"  1.0D-2"),
        (b"    0.01", b"  '0.01'"),
        (b"    0.01", b"  1.0e-2"),
    ],
)
def test_a_header_that_astropy_can_mend(tmp_path, good, odd):
    image(path := tmp_path / "a.fits", CDELT1=0.01, CDELT2=0.01, CRVAL1=5, CRVAL2=5, **SKY)
    path.write_bytes(path.read_bytes().replace(good, odd))
    assert wl.read_map(path).pixel_arcmin == pytest.approx(0.6)
    assert abs(wl.peak_catalogue(path)[0]["ra"] - 5).max() < 1


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.npy", "a.npz"])
def test_a_format_is_known_by_its_content(tmp_path, name):
    WRITERS[name](tmp_path / name)
    for other in ("b.dat", "b.h5"):
        (tmp_path / other).write_bytes((tmp_path / name).read_bytes())
        assert_array_equal(wl.read_map(tmp_path / other), KAPPA)


@pytest.mark.parametrize("name", ["a.npz", "a.fits", "a.h5"])
def test_a_mask_and_a_noise_map_in_one_file(run, suite_folder, tmp_path, name):
    layers = {"kappa": np.ones((64, 64)), "noise": np.full((64, 64), 0.25), "mask": 1 - np.eye(64)}
    if name == "a.npz":
        np.savez(tmp_path / name, **layers)
    elif name == "a.h5":
        with h5py.File(tmp_path / name, "w") as file:
            file.update(layers)
    else:
        hdus = [fits.ImageHDU(data, name=key) for key, data in layers.items()]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / name)
    both = ["--mask", tmp_path / name, "--noise-map", tmp_path / name]
    run("measure", suite_folder, "-o", tmp_path / "out.h5", "--measure=height", *both)
    survey = wl.Summaries.load(tmp_path / "out.h5").pipeline.survey
    assert_array_equal(survey.sigma, 0.25 * layers["mask"])


def test_a_real_header(real_data):
    assert wl.read_map(real_data / "maps" / "cfht_like_512.fit").pixel_arcmin == pytest.approx(
        0.40595, 1e-4
    )


@pytest.mark.parametrize("shape", [(30, 30), (20, 30)])
def test_written_maps_keep_their_scale(tmp_path, shape):
    wl.write_map(tmp_path / "a.fits", KAPPA[: shape[0]], 0.7)
    assert_array_equal(fits.getdata(tmp_path / "a.fits"), KAPPA[: shape[0]])
    assert wl.read_map(tmp_path / "a.fits").pixel_arcmin == pytest.approx(0.7)


def test_a_malformed_card_that_does_not_matter_is_passed_over(tmp_path):
    image(tmp_path / "a.fits", KAPPA[None], OBSERVER=12345, ANGLE=0.5)
    (tmp_path / "a.fits").write_bytes(
        (tmp_path / "a.fits").read_bytes().replace(b"12345", b"1 x'y")
    )
    assert wl.read_map(tmp_path / "a.fits").pixel_arcmin == 1


def flipped_bit(path):
    image(path.with_suffix(""))
    packed = bytearray(gzip.compress(path.with_suffix("").read_bytes(), 0))
    packed[4000] ^= 1
    path.write_bytes(packed)


def truncated(name, keep):
    def write(path):
        WRITERS[name](path)
        path.write_bytes(path.read_bytes()[:keep])

    return write


def table(path, **header):
    fits.BinTableHDU.from_columns(
        [fits.Column("T", "E", array=np.zeros(48))], fits.Header(header)
    ).writeto(path)


def huge_header(path):
    header = fits.Header(
        {"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": 10**7, "NAXIS2": 10**7}
    )
    text = header.tostring().encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.fits", truncated("a.fits", 4000), "truncated"),
        ("a.fits", truncated("a.fits", 100), "truncated"),
        ("a.fits", truncated("a.fits", 0), "truncated"),
        ("a.fits", truncated("extension.fits", 7000), "truncated"),
        ("a.fits.gz", truncated("a.fits.gz", 2000), "truncated"),
        ("a.npy", truncated("a.npy", 1000), "truncated"),
        ("a.npz", truncated("a.npz", 1000), "truncated"),
        ("a.fits.gz", flipped_bit, "CRC"),
        ("a.fits", table, "table"),
        ("a.fits", lambda path: table(path, PIXTYPE="HEALPIX"), "HEALPix"),
        ("a.npy", lambda path: np.save(path, np.zeros(12 * 64)), "HEALPix"),
        ("a.npy", lambda path: np.save(path, np.array([[{}]])), "pickled"),
        ("a.npz", lambda path: np.savez(path, a=KAPPA, b=KAPPA), "a, b"),
        ("a.fits", lambda path: image(path, CDELT1=0.01, CDELT2=0.02, **SKY), "not square"),
        ("a.fits", lambda path: image(path, CDELT1=0.01, ANGLE=9, **SKY), "ANGLE gives"),
        ("a.fits", huge_header, "limit"),
        ("a.fits.gz", huge_header, "limit"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path_factory, name, write, cause):
    path = tmp_path_factory.mktemp("bad") / name
    write(path)
    with pytest.raises(wl.InputError, match=f"{name}.*{cause}"):
        wl.read_map(path)
