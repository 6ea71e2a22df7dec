"""One table gives one map, however it is stored."""

import gzip

import h5py
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import Angle, SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl
from helpers import cluster_field, mass_map

SMALL = {name: values.round(6) for name, values in cluster_field(8, 600, ra=10, dec=10).items()}
ROWS = "".join(",".join(map(str, row)) + "\n" for row in zip(*SMALL.values(), strict=True))
CLEAN = "ra,dec,e1,e2,weight\n" + ROWS
quiet = pytest.mark.filterwarnings("ignore::wlpeaks.errors.DataWarning", "ignore:::astropy")


def assert_same_map(found, expected):
    assert found.header["NGAL"] == expected.header["NGAL"]
    assert_allclose(found.e, expected.e, atol=2e-6)


def by_astropy(**how):
    return lambda table, path: table.write(path, overwrite=True, **how)


def as_datasets(table, path):
    with h5py.File(path, "w") as file:
        for name, column in table.columns.items():
            file[f"cat/{name}"] = np.ma.filled(np.ma.array(column), -1)
            file[f"cat/{name}"].attrs.update(units=[str(column.unit or "").encode()], _FillValue=-1)


def as_chips(table, path):
    chips = [fits.table_to_hdu(table[rows]) for rows in np.array_split(np.arange(len(table)), 3)]
    for number, chip in enumerate(chips):
        chip.name = f"CHIP{number}"
    others = fits.table_to_hdu(Table({"weight": [1.0]}))
    fits.HDUList([fits.PrimaryHDU(), others, *chips]).writeto(path, overwrite=True)


def as_text(header, separator, missing="", mark=".", end="\n", opener=open):
    def write(table, path):
        stated = [str(column.unit or "") for column in table.columns.values()]
        lines = header(table.colnames, stated)
        columns = (column.tolist() for column in table.columns.values())
        for row in zip(*columns, strict=True):
            cells = (missing if x is None else repr(x).replace(".", mark) for x in row)
            lines.append(separator.join(cells))
        with opener(path, "wb") as file:
            file.write((end.join(lines) + end).encode())

    return write


def bracketed(separator, start=""):
    def header(names, stated):
        pairs = zip(names, stated, strict=True)
        return [start + separator.join(f"{n} [{unit}]" if unit else n for n, unit in pairs)]

    return header


def vizier(names, stated):
    rule = "\t".join(["-----"] * len(names))
    return ["#INFO\tVizieR", "#Column\tra\t(F10.6)", "", "\t".join(names), "\t".join(stated), rule]


def sextractor(names, stated):
    pairs = enumerate(zip(names, stated, strict=True), 1)
    return [f"# {i:3} {n:15} Some words {f'[{unit}]' * bool(unit)}" for i, (n, unit) in pairs]


def parquet(table, path):
    pytest.importorskip("pyarrow")
    table.write(path, format="parquet", overwrite=True)


WRITERS = {
    "Table": None,
    "QTable": None,
    "FITS": by_astropy(format="fits"),
    "FITS with masks": by_astropy(format="fits", serialize_method="data_mask"),
    "FITS chips": as_chips,
    "HDF5 records": by_astropy(format="hdf5", path="a/b", serialize_meta=True),
    "HDF5 datasets": as_datasets,
    "ECSV": by_astropy(format="ascii.ecsv"),
    "ECSV with masks": by_astropy(format="ascii.ecsv", delimiter=",", serialize_method="data_mask"),
    "VOTable": by_astropy(format="votable"),
    "IPAC": by_astropy(format="ascii.ipac"),
    "Parquet": parquet,
    "VizieR": as_text(vizier, "\t"),
    "SExtractor": as_text(sextractor, "  ", "nan"),
    "aligned and gzipped": as_text(bracketed("  ", "# "), "   ", "--", opener=gzip.open),
    "spreadsheet": as_text(bracketed(";", "\ufeffMy ra and dec;;\r\n"), ";", "#N/A", ",", "\r\n"),
}


@quiet
@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**32 - 1),
    ra=st.sampled_from([0.01, 13.0, 210.0]),
    dec=st.floats(-80, 80),
    unit=st.sampled_from(["deg", "rad", "arcmin", "arcsec"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_a_random_table_gives_one_map(tmp_path_factory, form, seed, ra, dec, unit, case):
    rng = np.random.default_rng(seed)
    galaxies = cluster_field(8, 400, ra=ra, dec=dec, seed=seed)
    galaxies["weight"] = rng.integers(1, 90, 400)
    fault = rng.integers(20, size=400)
    expected = mass_map({name: values[fault > 3] for name, values in galaxies.items()}, 2)
    galaxies["e1"][fault == 0], galaxies["weight"][fault == 1] = -9, -99
    for name, number in [("e2", 2), ("weight", 3)]:
        galaxies[name] = MaskedColumn(galaxies[name], mask=fault == number)
    for name in ("ra", "dec"):
        galaxies[name] = (galaxies[name] * units.deg).to(unit)
    galaxies["size"] = rng.random(400)
    table = Table({case(name): galaxies[name] for name in rng.permutation(list(galaxies))})
    source = table[rng.permutation(400)]
    if WRITERS[form]:
        WRITERS[form](source, source := str(tmp_path_factory.mktemp("table") / "galaxies.cat"))
    found = mass_map(QTable(source) if form == "QTable" else source, 2)
    assert_same_map(found, expected)
    assert found.header["NINVALID"] == (fault <= 3).sum()


SAVED = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "# " + CLEAN.replace(",", "   "),
    "windows": "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", ", "),
    "titled": "Shear of ra and dec, v2\n# units: deg\n\n"
    + CLEAN.replace("\n", "\n\n,,,,\n# note\n", 3),
    "quoted": "".join(f'"{line}","a,b"\n'.replace(",", '","', 4) for line in CLEAN.splitlines()),
    "quoted decimal commas": "".join(
        f'"{line}"\n' for line in CLEAN.replace(",", '","').replace(".", ",").splitlines()
    ),
    "numbered rows": "ra dec e1 e2 weight\n"
    + "".join(f'"{i}" {row}\n' for i, row in enumerate(ROWS.replace(",", " ").splitlines())),
    "errors in another column": "z," + CLEAN.replace("\n", "\n#DIV/0!,").removesuffix("#DIV/0!,"),
    "prose under the header": CLEAN.replace(
        "\n", "\n# mass calibration applied\n# e1 and e2 are calibrated\n", 1
    ).replace(",", " "),
    "comments after rows": CLEAN.replace("\n1", " # seen twice, kept\n1", 9).replace(
        " # seen twice, kept", "", 1
    ),
    "aligned by tabs": "#\t" + CLEAN.replace(",", "\t\t", 1).replace(",", "\t"),
    "a short row of units": CLEAN.replace("\n", "\ndeg deg\n", 1).replace(",", " "),
    "usual names": "_RAJ2000,DEJ2000,e1,e2,weight\n" + ROWS,
    "two files joined": CLEAN.replace("\n", "\nra,dec,e1,e2,weight\n", 4),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(tmp_path, form):
    (tmp_path / "a.fits").write_bytes(SAVED[form].encode())
    assert_array_equal(mass_map(tmp_path / "a.fits").e, mass_map(SMALL).e)


def test_bad_rows_are_counted(tmp_path):
    bad = ["10,10,nan,0,1", "10,,0,0,1", "-99,-99,-99,-99,1", "10,10,1.5,1.5,1", "10,10,0,0,-1"]
    (tmp_path / "a.csv").write_text(CLEAN + "\n".join([*bad, "10,10,0,0,0"]))
    with pytest.warns(wl.DataWarning, match="left out 5 row"):
        assert_array_equal(mass_map(tmp_path / "a.csv").e, mass_map(SMALL).e)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("e1,e2", "g1,g2"), "no column e1; its columns are ra, dec, g1, g2, weight"),
        (CLEAN.replace("ra,dec,e1,e2", "a,b,c,d"), "columns ra, dec, e1, e2; its columns are a, b"),
        (CLEAN.replace("weight", "e1"), "several columns like e1"),
        (CLEAN.replace("ra,", "ra [pix],"), "'pix', which is not an angle"),
        (CLEAN + "10,10,x,0,1\n", "line 602: e1 is 'x'"),
        (CLEAN + "10,10,5%,0,1\n", "line 602"),
        (CLEAN + '10,10,0,0,"1,234"\n', "line 602.*thousands"),
        (SAVED["decimal commas"] + "10;10;0;0;1.234\n", "line 602.*thousands"),
        (CLEAN + "10,10,0,1,0,1\n", "line 602: 6 values"),
        (CLEAN + "# ra,dec,e2,e1,weight\n" + ROWS, "line 602: a second header"),
        (CLEAN + "100,10,0,0,1\n", "too far"),
        (CLEAN + "1e308,10,0,0,1\n", "not in degrees"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
    ids=lambda value: value[:30] if len(value) < 70 else "",
)
def test_bad_tables_name_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(wl.InputError, match=message):
        mass_map(tmp_path / "a.csv")


def test_shear_in_per_cent_is_not_taken_for_failed_shapes():
    with pytest.raises(wl.InputError, match="per cent"):
        mass_map(SMALL | {name: 100 * SMALL[name] for name in ("e1", "e2")})


@pytest.mark.parametrize(
    ("centre", "factors", "unit"),
    [
        ((200, -30), (np.pi / 180, np.pi / 180), "rad"),
        ((200, -30), (1 / 15, 1), "h,deg"),
        ((0, 0), (60, 60), "arcmin"),
    ],
)
def test_implausible_degrees_are_refused_until_a_unit_is_stated(
    run, tmp_path, centre, factors, unit
):
    galaxies = cluster_field(10, 2000, ra=centre[0], dec=centre[1])
    other = galaxies | {"ra": galaxies["ra"] * factors[0], "dec": galaxies["dec"] * factors[1]}
    Table(other).write(tmp_path / "a.fits")
    command = ["massmap", tmp_path / "a.fits", "-o", tmp_path / "m.fits", "--no-flip-e2"]
    assert f"give --unit {unit}, or --unit deg" in run(*command, fails=True)[1]
    run(*command, "--unit", unit)
    assert_same_map(wl.read_mass_map(tmp_path / "m.fits"), mass_map(galaxies))
    stated = Table(other, units={"ra": "deg", "dec": "deg"})
    assert mass_map(stated, 3 * factors[0]).header["CRVAL1"] % 360 == pytest.approx(
        other["ra"].mean() % 360, abs=0.01
    )
    assert_same_map(mass_map(stated, unit=unit), mass_map(galaxies))


def test_positions_in_other_forms(tmp_path):
    shapes = {name: SMALL[name] for name in ("e1", "e2", "weight")}
    ra = Angle(SMALL["ra"], "deg").to_string(units.hourangle, sep=":", precision=8)
    dec = Angle(SMALL["dec"], "deg").to_string(sep=" ", precision=7, alwayssign=True)
    Table(shapes | {"ra": ra, "dec": dec}).write(tmp_path / "a.csv")
    with_coordinates = QTable(shapes | {"sky": SkyCoord(SMALL["ra"], SMALL["dec"], unit="deg")})
    with_coordinates.write(tmp_path / "a.ecsv")
    records = Table(SMALL).as_array()
    np.save(tmp_path / "a.npy", records)
    for source in (*tmp_path.iterdir(), with_coordinates, records, fits.BinTableHDU(records).data):
        assert_same_map(mass_map(source), mass_map(SMALL))


@pytest.mark.parametrize("form", ["Table", "FITS", "HDF5 datasets", "ECSV", "Parquet"])
def test_a_vector_column(tmp_path, form):
    source = Table(
        {k: SMALL[k] for k in ("ra", "dec", "weight")} | {"g": np.c_[SMALL["e1"], SMALL["e2"]]}
    )
    if WRITERS[form]:
        WRITERS[form](source, source := tmp_path / "a")
    assert_same_map(mass_map(source, e1="g[0]", e2="G[1]"), mass_map(SMALL))
    with pytest.raises(wl.InputError, match="a row"):
        mass_map(source, e1="g[1]", e2="g[2]")


def test_tables_that_are_not_parts_of_one_catalogue(tmp_path):
    def write(**tables):
        hdus = [fits.BinTableHDU(table, name=name) for name, table in tables.items()]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path, overwrite=True)

    path, table = tmp_path / "a.fits", Table(SMALL)
    write(NORTH=table[:300], SOUTH=table[300:])
    with pytest.raises(wl.InputError, match="several tables of galaxies: NORTH, SOUTH"):
        mass_map(path)
    assert_same_map(mass_map(path, ra="*/ra"), mass_map(SMALL))
    assert_same_map(mass_map(path, ra="south/ra"), mass_map(table[300:]))
    write(CHIP1=table[:300], CHIP2=table[300:])
    whole = path.read_bytes()
    cut = whole.rindex(b"XTENSION")
    for damaged in (whole[: cut + 500], whole[:cut].ljust(len(whole), b"\0")):
        path.write_bytes(damaged)
        with pytest.raises(wl.InputError, match="a.fits: it is truncated"):
            mass_map(path)
    write(SHEAR1=table, SHEAR2=table)
    with pytest.raises(wl.InputError, match="the same galaxies in SHEAR1/ra and SHEAR2/ra"):
        mass_map(path)


def test_hdf5_links_and_groups(tmp_path):
    with h5py.File(tmp_path / "shapes.h5", "w") as file:
        for name in ("e1", "e2", "weight"):
            file[f"unsheared/{name}"], file[f"sheared/{name}"] = SMALL[name], SMALL[name] ** 2
    with h5py.File(path := tmp_path / "master.h5", "w") as file:
        file.update({f"gold/{name}": SMALL[name] for name in ("ra", "dec")})
        file["again"], file["gold/loop"] = h5py.SoftLink("/gold"), h5py.SoftLink("/")
        file["metacal"], file["lost"] = h5py.ExternalLink("shapes.h5", "/"), h5py.SoftLink("/no")
    with pytest.raises(wl.InputError, match="several columns like e1: metacal/sheared/e1"):
        mass_map(path)
    assert_same_map(mass_map(path, e1="unsheared/e1"), mass_map(SMALL))


def test_a_large_table_in_any_order():
    table = Table(cluster_field(100, 70_000))
    shuffled, ordered = mass_map(table), mass_map(table[np.argsort(table["ra"])])
    assert shuffled.header == ordered.header
    assert_same_map(shuffled, ordered)
