"""The data in a saved fit: arrays in netCDF groups, and metadata as Parquet documents."""

import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.choices import Choices
from jirt.data.comparisons import Comparisons, Contents
from jirt.data.meaning import Meaning
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.rewards import Rewards
from jirt.data.sources import Sources
from jirt.data.sparse import SparseCells, from_entries
from jirt.data.votes import Votes
from jirt.posterior.labelled import id_coords, label_cells

if TYPE_CHECKING:
    import xarray as xr

_CELL_NAMES = {1: ("sign",), 2: ("total", "trials")}
_ROLES = ("subject", "item")


def pack(
    data: Responses | Sources,
) -> tuple[dict[str, Any], dict[str, bytes], dict[str, "xr.Dataset"]]:
    """The header's entries, the documents and the groups."""
    header: dict[str, Any] = {"sources": {}} if isinstance(data, Sources) else {}
    documents, groups = {}, {}
    for name, member in (data._members if isinstance(data, Sources) else {"static": data}).items():
        prefix = ""
        entry: dict[str, Any] = {}
        if isinstance(member, Responses):
            parts = parts_of(member)
            header |= {"metric": parts.metric, "metrics": parts.metrics, "notes": parts.notes}
            groups["responses"] = _responses_group(member)
            if parts.choices is not None:
                documents["choices"] = parts.choices.packed()
            if parts.questions is not None:
                documents["questions"] = parts.questions.astype("<i8").tobytes()
            if parts.meaning != Meaning():
                own = parts.meaning._asdict().items()
                header["meaning"] = {k: x if isinstance(x, bool) else sorted(x) for k, x in own}
            if parts.records:
                header["records"] = list(parts.records)
                groups |= {x: _record_group(cells) for x, cells in parts.records.items()}
        else:
            evidence, prefix = member._contents.evidence, f"{name}_"
            groups[name], entry = comparisons_group(member), {"notes": member._contents.notes}
            if isinstance(evidence, Rewards):
                entry |= {"tie": evidence.tie, "both_bad": evidence.both_bad}
        header.get("sources", {})[name] = entry
        for role in _ROLES:
            documents[f"{prefix}{role}_metadata"] = _to_parquet(getattr(member, f"{role}_metadata"))
    return header, documents, groups


def _responses_group(data: Responses) -> "xr.Dataset":
    import xarray as xr

    cells = parts_of(data).cells
    arrays = cells.listed.arrays if isinstance(cells, SparseCells) else cells.arrays
    named = dict(zip(_CELL_NAMES[len(arrays)], arrays, strict=True))
    if not isinstance(cells, SparseCells):
        return label_cells(data, named)
    named |= {"row": cells.item, "column": cells.subject}
    return xr.Dataset({name: ("cell", x.ravel()) for name, x in named.items()})


def _record_group(cells: Cells) -> "xr.Dataset":
    import xarray as xr

    names = ("row", "column", "total", "trials")
    return xr.Dataset({k: ("cell", x) for k, x in zip(names, cells.entries(), strict=True)})


def _record(stored: dict[str, np.ndarray], shape: tuple[int, int]) -> Cells:
    flat = np.ravel_multi_index((stored["row"], stored["column"]), shape)
    return from_entries(flat, stored["total"], stored["trials"], shape)


def _cells(stored: dict[str, np.ndarray], shape: tuple[int, int]) -> Cells:
    places = [stored.pop(x) for x in ("row", "column") if x in stored]
    width = len(places[0]) if places else shape[1]
    cells = Cells(*(stored[x].reshape(-1, width) for x in _CELL_NAMES[len(stored)]))
    return SparseCells(places[0], places[1], cells, shape) if places else cells


def comparisons_group(pairs: Comparisons) -> "xr.Dataset":
    import xarray as xr

    evidence = pairs._contents.evidence
    if isinstance(evidence, Rewards):
        return xr.Dataset({"reward": (("item", "subject"), evidence.values)}, id_coords(pairs))
    return xr.Dataset({k: ("vote", x) for k, x in evidence._asdict().items() if x is not None})


def unpack(
    header: Mapping[str, Any],
    documents: Mapping[str, bytes],
    arrays: Callable[[str], dict[str, np.ndarray]],
) -> Responses | Sources:
    members: dict[str, Any] = {}
    for name, entry in header.get("sources", {"static": {}}).items():
        prefix = "" if name == "static" else f"{name}_"
        subjects, items = (_from_parquet(documents[f"{prefix}{x}_metadata"], x) for x in _ROLES)
        if name == "static":
            rows = len(items) * max(len(header.get("metrics", ())), 1)
            cells = _cells(arrays("responses"), (rows, len(subjects)))
            named = header["metric"], tuple(header["notes"]), tuple(header.get("metrics", ()))
            choices = Choices.unpacked(documents.get("choices"), len(subjects))
            shape, hashes = (len(items), len(subjects)), documents.get("questions")
            meaning: Any = {
                k: x if isinstance(x, bool) else frozenset(x)
                for k, x in header.get("meaning", {}).items()
            }
            more: Any = {
                "records": {x: _record(arrays(x), shape) for x in header.get("records", ())},
                "questions": hashes and np.frombuffer(hashes, "<i8").reshape(len(items)),
                "meaning": Meaning(**meaning),
            }
            members[name] = Responses(Parts(cells, subjects, items, *named, choices, **more))
            continue
        evidence: Votes | Rewards
        if name == "rewards":
            evidence = Rewards(arrays(name)["reward"], entry["tie"], entry["both_bad"])
        else:
            evidence = Votes(**{"item": None} | arrays(name))  # type: ignore[arg-type]
        members[name] = Comparisons(Contents(evidence, subjects, items, tuple(entry["notes"])))
    return Sources(members) if "sources" in header else members["static"]


def pack_history(*frames: pd.DataFrame) -> dict[str, bytes]:
    """What an update found, by subject and by item."""
    return {f"{x}_history": _to_parquet(frame) for x, frame in zip(_ROLES, frames, strict=True)}


def unpack_history(documents: Mapping[str, bytes]) -> list[pd.DataFrame]:
    if "subject_history" not in documents:
        return []
    return [_from_parquet(documents[f"{x}_history"], x) for x in _ROLES]


def _to_parquet(metadata: pd.DataFrame) -> bytes:
    """Parquet keeps the ids and the columns' types. A column of mixed types is kept as text."""
    import pyarrow as pa

    frame = metadata.copy()
    for name in frame.columns:
        try:
            frame[[name]].to_parquet(index=False)
        except (pa.ArrowException, OverflowError, TypeError):
            frame[name] = frame[name].astype(object).map(str, na_action="ignore")
    return frame.to_parquet(index=True)


def _from_parquet(document: bytes, role: str) -> pd.DataFrame:
    frame = pd.read_parquet(io.BytesIO(document))
    return frame.set_axis(pd.Index(list(frame.index), dtype=str, name=role))
