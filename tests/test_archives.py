"""An archive gives what unpacking it would, and a compressed one is read three times at most."""

import io
import os
import shutil
import subprocess
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wlpeaks as wl
from helpers import assert_same
from wlpeaks.io import kinds
from wlpeaks.suites import archives

FOLDER = "Om0.300_si0.800"
MAPS = np.random.default_rng(0).normal(0, 0.02, (8, 64, 64)).astype("f4")


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def tar(*entries, mode="w"):
    """Each entry is a name with a map, or with a kind of link and its target."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, *rest in entries:
            info, contents = tarfile.TarInfo(name), b"" if rest[1:] else npy(rest[0])
            if rest[1:]:
                info.type, info.linkname = rest
            info.size = len(contents)
            archive.addfile(info, io.BytesIO(contents))
    return buffer.getvalue()


def entries(numbers, folder=FOLDER):
    return [(f"{folder}/k_{i}.npy", MAPS[i]) for i in numbers]


def read(path, contents=None):
    if contents is not None:
        path.write_bytes(contents)
    return np.array(list(wl.open_suite(path)[0]))


HARD, SOFT = tarfile.LNKTYPE, tarfile.SYMTYPE
LAYOUTS = {
    "a hard link to what is later replaced": [
        ("x.dat", MAPS[0]),
        (f"{FOLDER}/k_0.npy", HARD, "./x.dat"),
        ("x.dat", MAPS[5]),
        *entries(range(1, 8)),
    ],
    "a chain of links": [
        (f"{FOLDER}/k_0.npy", SOFT, "../store/a"),
        ("store", SOFT, "real"),
        ("real/a", SOFT, "b"),
        ("real/b", MAPS[0]),
        *entries(range(1, 8)),
    ],
    "a linked folder": [(FOLDER, SOFT, "runs/1"), *entries(range(8), "runs/1")],
    "a later member": [(f"./{FOLDER}/k_3.npy", MAPS[0]), *entries(range(7, -1, -1))],
    "clutter": [
        *entries(range(8)),
        *entries([1], f"{FOLDER}/old"),
        (f"{FOLDER}/._k_1.npy", MAPS[0]),
    ],
}


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_links_and_later_members(tmp_path, layout, mode):
    assert_array_equal(read(tmp_path / "a.tar", tar(*LAYOUTS[layout], mode=mode)), MAPS)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_joined_archives(tmp_path, mode):
    joined = tar(*entries(range(3)), mode=mode) + tar(*entries(range(3, 8)), mode=mode)
    assert_array_equal(read(tmp_path / "a.tgz", joined), MAPS)


def test_a_link_that_leaves_the_archive(tmp_path):
    with pytest.raises(wl.InputError, match="k_0.npy is a link to /elsewhere.*tar -h"):
        read(tmp_path / "a.tar", tar((f"{FOLDER}/k_0.npy", SOFT, "/elsewhere"), *entries([1])))


@pytest.mark.parametrize(
    "options", [["--sparse"], ["--sparse", "--format=pax"], ["-b", "512"], ["-b", "126"]]
)
def test_what_gnu_tar_can_write(tmp_path, options):
    if b"GNU" not in subprocess.run(["tar", "--version"], capture_output=True, check=True).stdout:
        pytest.skip("there is no GNU tar")
    (tmp_path / FOLDER).mkdir()
    kappa = np.concatenate([MAPS[0], np.zeros((512, 64), "f4"), MAPS[1]])
    with open(tmp_path / FOLDER / "k_1.npy", "wb") as file:
        file.write(npy(kappa)[:20_000])
        file.seek(140_000)
        file.write(npy(kappa)[140_000:])
    subprocess.run(["tar", *options, "-cf", "a.tar", FOLDER], cwd=tmp_path, check=True)
    assert_array_equal(read(tmp_path / "a.tar"), [kappa])


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip(tmp_path, method):
    with zipfile.ZipFile(path := tmp_path / f"{FOLDER}.zip", "w", method) as archive:
        for name, kappa in entries(range(8), "."):
            archive.writestr(name, npy(kappa))
    assert_array_equal(read(tmp_path), MAPS)
    whole = path.read_bytes()
    for damaged in (whole[:50_000], whole[:50_000] + b"\0\0" + whole[50_002:], whole * 2):
        with pytest.raises(wl.InputError, match=path.name):
            read(path, damaged)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_an_unfinished_or_damaged_archive_is_refused(tmp_path, mode):
    whole = tar(*entries(range(8)), mode=mode)
    fourth = 3 * 512 * 34  # Where that member's header is, before compression.
    for damaged in [
        *(whole[:cut].ljust(len(whole), b"\0") for cut in (fourth, fourth + 5000)),
        whole[:fourth] + bytes(fourth // 3) + whole[fourth * 4 // 3 :],
        whole[:fourth] + bytes(2048) + whole[fourth + 2048 :],
        whole[:fourth] + b"x" + whole[fourth + 1 :],
    ]:
        with pytest.raises(wl.InputError, match="a.tar: it is truncated"):
            read(tmp_path / "a.tar", damaged)


@pytest.fixture
def passes(monkeypatch):
    """The compressed bytes that are read, by file."""
    counts, decompressed = {}, kinds.decompressed

    class Counted(io.FileIO):
        def readinto(self, buffer):
            size = super().readinto(buffer)
            counts[self.name] = counts.get(self.name, 0) + size
            return size

    files = []
    monkeypatch.setattr(
        kinds,
        "decompressed",
        lambda file: files.append(io.BufferedReader(Counted(file.name))) or decompressed(files[-1]),
    )
    yield counts
    for file in files:
        file.close()


def test_a_folder_that_holds_one_of_two_parts(tmp_path):
    parts = [tar(*entries(numbers), mode="w:gz") for numbers in (range(4), range(4, 8))]
    (tmp_path / FOLDER).mkdir()
    for name, kappa in entries(range(4)):
        np.save(tmp_path / name, kappa)
    (tmp_path / f"{FOLDER}.tgz").write_bytes(parts[0] + parts[1])
    assert_array_equal(read(tmp_path), MAPS)
    (tmp_path / f"{FOLDER}.tgz").write_bytes(parts[0])
    (tmp_path / f"{FOLDER}_part2.tgz").write_bytes(parts[1])
    assert_array_equal(read(tmp_path), MAPS)


def test_the_other_folders_of_an_archive_count(tmp_path):
    (tmp_path / "a.tar").write_bytes(
        tar(
            *entries([1], f"z0.5/{FOLDER}"),
            *entries([2], f"z2.0/{FOLDER}"),
            *entries([3], "fiducial"),
        )
    )
    with pytest.warns(wl.DataWarning, match="left out .*fiducial"):
        assert_array_equal(wl.open_suite(tmp_path / "a.tar", redshift=2)[0].load(0), MAPS[2])


def test_an_archive_beside_its_folder(tmp_path):
    (tmp_path / f"{FOLDER}.tar.gz").write_bytes(tar(*entries(range(8)), mode="w:gz"))
    (tmp_path / FOLDER).mkdir()
    for name, kappa in entries(range(7)):
        np.save(tmp_path / name, kappa)
    assert_array_equal(read(tmp_path), MAPS)
    (tmp_path / FOLDER / "k_7.npy").write_bytes(npy(MAPS[7])[:3000])
    assert_array_equal(read(tmp_path), MAPS)
    np.save(tmp_path / FOLDER / "k_9.npy", MAPS[0])
    with pytest.raises(wl.InputError, match="only partly unpacked.*lacks its k_9.npy"):
        read(tmp_path)


@pytest.mark.parametrize("how", ["one thread", "threads", "executor"])
@pytest.mark.parametrize("packing", ["one archive", "one each", "stacks"])
def test_three_passes_at_most(suite_folder, tmp_path, passes, monkeypatch, rng, packing, how):
    monkeypatch.setattr(archives, "_HELD_BYTES", 100_000)
    folder = shutil.copytree(suite_folder, tmp_path / "unpacked")
    options = {"redshift": [1, 2]} if packing == "stacks" else {}
    for path in sorted(folder.glob("*/*")) if options else ():
        kappa = wl.read_map(path)
        wl.write_map(str(path).replace("z1.00", "z2.00"), kappa.data.T, kappa.pixel_arcmin)
    (tmp_path / "packed").mkdir()
    for part in folder.iterdir() if packing == "one each" else [folder]:
        with tarfile.open(
            last := tmp_path / "packed" / f"{part.name}.tgz", "w:gz", compresslevel=1
        ) as archive:
            for path in rng.permutation(sorted(part.rglob("*.fits"))):
                archive.add(path, path.relative_to(folder))
    survey = wl.Survey(redshift_bins=2 if options else None)
    expected = wl.measure(wl.open_suite(folder, **options), survey=survey)
    with ThreadPoolExecutor(3) as pool:
        run = {
            "one thread": {"threads": 1},
            "threads": {"threads": 3},
            "executor": {"executor": pool},
        }
        suite = wl.open_suite(last.parent if packing == "one each" else last, **options)
        assert_same(
            wl.measure(suite, survey=survey, output=tmp_path / "a.h5", **run[how]), expected
        )
    first_map = 2**19  # A reader takes so much at a time.
    assert len(passes) == len(list(last.parent.iterdir()))
    assert all(count <= 3 * os.path.getsize(path) + first_map for path, count in passes.items())


def test_redshifts_with_equal_file_names_are_each_unpacked(tmp_path):
    near, far = entries(range(3), f"{FOLDER}/z0.5"), entries(range(3), f"{FOLDER}/z2.0")
    (tmp_path / f"{FOLDER}.tar.gz").write_bytes(tar(*near, *far, mode="w:gz"))
    for name, kappa in [*near, *far[:1]]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / name, kappa)
    assert wl.open_suite(tmp_path, redshift=2).n_maps == 3
