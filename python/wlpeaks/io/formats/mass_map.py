"""The FITS file of a mass map."""

import numpy as np

from wlpeaks._types import PathLike
from wlpeaks.errors import InputError
from wlpeaks.forward.massmap import MassMap
from wlpeaks.io import fits as fits_files
from wlpeaks.io.maps import SHEAR_IMAGES, read_header, read_map, reading
from wlpeaks.sky.gridding import GALAXY

FORMAT_KEY = "WLPEAKS"
FORMAT_VERSION = 1


def write_mass_map(path: PathLike, mass: MassMap, *, overwrite: bool = False) -> None:
    """Write E as the primary image, and B, MASK, NOISE, any GALAXIES, GAMMA1 and GAMMA2 as extensions."""
    from astropy.io import fits

    header = fits.Header(mass.header | {FORMAT_KEY: FORMAT_VERSION})
    images = {"B": mass.b.data, "MASK": mass.mask.astype(np.uint8), "NOISE": mass.noise}
    hdus = [
        fits.PrimaryHDU(mass.e.data, header),
        *(fits.ImageHDU(data, header, name) for name, data in images.items()),
    ]
    hdus[0].header["EXTNAME"] = "E"
    if mass.galaxies is not None:
        hdus.append(fits.BinTableHDU(mass.galaxies, name="GALAXIES"))
    if (shear := mass.e.shear) is not None:
        hdus += map(fits.ImageHDU, [shear.real, shear.imag], [header] * 2, SHEAR_IMAGES)
    fits_files.write(path, hdus, overwrite)


def read_mass_map(path: PathLike) -> MassMap:
    """Read a file that `write_mass_map` wrote."""
    e = read_map(path)
    header = read_header(path)
    if FORMAT_KEY not in header:
        raise InputError(
            f"wlpeaks massmap did not write {path}; for another map, give `mask=` and `noise=`"
        )
    if header.pop(FORMAT_KEY) > FORMAT_VERSION:
        raise InputError(f"{path} has a newer format version; upgrade wlpeaks")
    b, mask, noise = (read_map(path, key=name) for name in ("B", "MASK", "NOISE"))
    galaxies = None
    with open(path, "rb") as file, reading(path), fits_files.opened(file) as hdus:
        for table in hdus[4:]:
            fits_files.check_hdu(table)
            if table.name == "GALAXIES":
                galaxies = np.array(table.data).astype(GALAXY)
    return MassMap(e, b, mask.data == 1, noise.data, header, galaxies)
