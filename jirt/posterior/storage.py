"""Saved fits: one netCDF-4 file, which docs/saved-fits.md describes. Nothing is pickled."""

import dataclasses
import io
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jirt.models.registry import MODELS
from jirt.models.user_priors import UserPriors
from jirt.posterior import stored_data
from jirt.posterior.labelled import label
from jirt.posterior.offset import Offset
from jirt.posterior.record import Record
from jirt.support.errors import DataError, located
from jirt.support.files import PathLike, check_writable, write_atomically

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 5

_LATER_OPTIONS = "lower_is_better", "abilities", "item_covariates", "subject_covariates", "_labels"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def save(record: Record, widened: dict[str, np.ndarray], path: PathLike) -> None:
    """`widened` are the abilities that allow for clusters, if there are any."""
    import xarray as xr

    check_writable(path)
    options = record.model._options() | {"priors": record.model._given.to_json()}
    for later in _LATER_OPTIONS:  # An older jirt refuses options that it lacks.
        if options.get(later) is None:
            options.pop(later, None)
    header, documents, groups = stored_data.pack(record.data)
    # The oldest version that holds all of this, so that an older jirt opens what it can.
    is_third = {"meaning", "records", "questions"} & {*header, *documents}
    version = 3 if is_third or "weight" in groups.get("votes", ()) else 2 if widened else 1
    if record.offset is not None:
        version, arrays = 4, record.offset._asdict().items()
        groups["offset"] = xr.Dataset(
            {name: ([f"{name}_dim_{k}" for k in range(x.ndim)], x) for name, x in arrays}
        )
    if "_labels" in options:
        version = 5
    header |= {
        "model": {"name": record.model.name, "options": options},
        "diagnostics": record.diagnostics,
        "provenance": record.provenance,
    }
    documents["header"] = json.dumps(header).encode()
    compressed = list(groups)
    groups["posterior"] = label(record.model, record.data, record.values | widened)
    if widened:
        groups["unclustered"] = label(
            record.model, record.data, {x: record.values[x] for x in widened}
        )
    groups["documents"] = xr.Dataset(
        {name: (f"{name}_byte", np.frombuffer(raw, np.uint8)) for name, raw in documents.items()}
    )
    if record.sample_stats:
        groups["sample_stats"] = label(record.model, record.data, record.sample_stats)
    encoding = {
        f"/{group}": {
            name: {"fletcher32": True, "zlib": group in compressed}
            for name, variable in dataset.data_vars.items()
            if variable.size
        }
        for group, dataset in groups.items()
    }
    root = xr.Dataset(attrs={"jirt_format_version": version})
    # Built in memory first: HDF5 cannot always close a file cleanly after a failed write.
    buffer = io.BytesIO()
    xr.DataTree.from_dict({"/": root, **groups}).to_netcdf(
        buffer, engine="h5netcdf", encoding=encoding
    )
    write_atomically(path, buffer.getbuffer())


def load(path: PathLike) -> Record:
    import xarray as xr

    with located(path):
        source = Path(path).expanduser()
        try:
            with source.open("rb") as file:
                signature = file.read(len(_HDF5_SIGNATURE))
        except OSError as error:
            raise DataError(f"{error.strerror}; name a file that `jirt fit -o` wrote.") from None
        if not _HDF5_SIGNATURE.startswith(signature):
            raise DataError("this is not a saved fit; make one with `jirt fit INPUT -o fit.nc`.")
        try:
            with source.open("rb") as file, xr.open_datatree(file, engine="h5netcdf") as tree:
                _check_version(tree.attrs.get("jirt_format_version"))
                return _unpack(tree)
        except DataError:
            raise
        except (OSError, RuntimeError, ValueError, LookupError, TypeError) as error:
            raise DataError(
                f"the saved fit is truncated or damaged ({error}); copy it again, or refit."
            ) from None


def _check_version(version: Any) -> None:
    if version is None:
        raise DataError("jirt did not write this netCDF file; make a fit with `jirt fit -o`.")
    if int(version) > FORMAT_VERSION:
        raise DataError(
            f"the fit has format version {version}, from a newer jirt; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade jirt."
        )


def _unpack(tree: "xr.DataTree") -> Record:
    def arrays(group: str) -> dict[str, np.ndarray]:
        return {str(name): variable.values for name, variable in tree[group].data_vars.items()}

    documents = {name: array.tobytes() for name, array in arrays("documents").items()}
    header = json.loads(documents["header"])
    data = stored_data.unpack(header, documents, arrays)

    name, options = header["model"]["name"], header["model"]["options"]
    if name not in MODELS or set(options) - {f.name for f in dataclasses.fields(MODELS[name])}:
        raise DataError(f"the model {name!r} with {options} is from a newer jirt. Upgrade jirt.")
    options["priors"] = UserPriors.from_json(options.get("priors", {}))
    values = arrays("posterior") | (arrays("unclustered") if "unclustered" in tree.children else {})
    sizes = tuple(values[x].shape[2] for x in ("ability", "intercept") if x in values)
    if sizes != data.shape[: max(len(sizes), 1)]:
        raise ValueError("the draws do not match the responses")
    stats = arrays("sample_stats") if "sample_stats" in tree.children else {}
    offset = Offset(**arrays("offset")) if "offset" in tree.children else None
    notes = header["diagnostics"], header["provenance"]
    return Record(data, MODELS[name](**options), values, stats, *notes, offset)
