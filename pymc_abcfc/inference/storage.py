"""netCDF files that carry a format version, and that a crash can't leave half written."""

import os
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]


def write_file(path: PathLike, kind: str, dataset: xr.Dataset) -> None:
    path = Path(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder) / path.name
        dataset.assign_attrs(kind=kind, format_version=FORMAT_VERSION).to_netcdf(
            draft, engine="h5netcdf"
        )
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def read_file(path: PathLike, kind: str) -> xr.Dataset:
    try:
        dataset = xr.load_dataset(path, engine="h5netcdf")
    except FileNotFoundError:
        raise
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a readable {kind}. Give another path.") from error
    if dataset.attrs.get("kind") != kind:
        raise ValueError(f"{path} is not a {kind}. Give another path.")
    if (version := dataset.attrs["format_version"]) != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this release reads format {FORMAT_VERSION}. Use "
            "the release that wrote it, or give another path."
        )
    return dataset


def same_numbers(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two fingerprints agree, allowing for another machine's rounding."""
    return first.shape == second.shape and np.allclose(
        first, second, rtol=1e-7, atol=0, equal_nan=True
    )
