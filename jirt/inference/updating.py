"""`update`: add results to a fit, and keep its scale."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from jirt.arrays.backend import using
from jirt.data.additions import Addition, add
from jirt.data.responses import parts_of
from jirt.data.sampling import check_clusters
from jirt.data.sources import Data, Sources, sources_of
from jirt.inference import resuming
from jirt.inference.backends import choose_backend
from jirt.inference.fitting import check_options, find_posterior
from jirt.inference.hierarchical import find_centre
from jirt.inference.jobs import Job, check_room, check_spread, make_job
from jirt.inference.laplace.draws import Centre
from jirt.inference.outcomes import Outcome
from jirt.inference.sampling.nuts import Settings
from jirt.inference.tiling.placement import Devices, Placement
from jirt.models.base import Model
from jirt.models.graded import Graded
from jirt.models.grouped.options import pick
from jirt.models.registry import resolve
from jirt.posterior.drift import COLUMNS, drift
from jirt.posterior.linking import Link, linked
from jirt.posterior.record import History, Record, answers_of
from jirt.posterior.result import Posterior, view_of
from jirt.posterior.review import announced
from jirt.posterior.view import FitView
from jirt.support.errors import DataError, check_choice, check_prob, located
from jirt.support.false_discovery import surest
from jirt.support.progress import stage
from jirt.support.text import counted, listed

_SAMPLER = ("chains", "warmup", "target_accept", "thin")


class _Refit(NamedTuple):
    """The options of `update` that bear on the fit."""

    model: Model | None
    method: str
    settings: Settings
    seed: int
    max_sweeps: int
    redraw: bool
    placement: Placement
    backend: str


def update(
    post: Posterior,
    new: Data,
    *,
    overlap: str | None = None,
    drifted: str = "keep",
    fdr: float = 0.1,
    model: Model | str | None = None,
    method: str | None = None,
    draws: int | None = None,
    redraw: bool = False,
    seed: int = 0,
    max_sweeps: int = 500,
    devices: Devices = None,
    backend: str = "auto",
) -> Posterior:
    """Add subjects, items or trials to a fit, and return the posterior of all on its scale.

    The search starts from the fit's centre. `jirt.changes` then tells who moved and why, and
    which items have drifted.

    Parameters
    ----------
    post
        From `fit`, `load` or an earlier `update`.
    new
        `Responses`, votes, or a list of them, which share some subjects or items with the fit.
        Scores take the fit's direction and scale.
    overlap
        For cells that the fit has: count the new scores as ``"trials"``, or keep the ``"first"``
        or the ``"last"``. By default they are trials, but a subject whose scores all come again
        unchanged counts once, and one with only a few changed is an error.
    drifted
        ``"omit"`` leaves out the new answers to the items that have drifted, so that those neither
        raise nor lower anyone.
    fdr
        The expected share of false alarms among the items that are called drifted.
    model
        By default the fit's, with the options that it chose. The same model with other options
        chooses `slope_spread`, `scale` and `categories` anew, as far as it leaves them open.
    method, draws
        As in `fit`; by default the fit's own.
    redraw
        A few subjects hardly change the spread of a large fit, so its draws are kept, and moved to
        the new centre. True makes them all anew.
    seed, max_sweeps, devices, backend
        As in `fit`.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> post = jirt.fit(data.select(subjects=data.subjects[:47]))
    >>> later = jirt.update(post, data.select(subjects=data.subjects[47:]))
    >>> jirt.changes(later).diagnostics["new_subjects"]
    3
    """
    view = view_of(post)
    check_choice("drifted", drifted, ("keep", "omit"))
    check_prob(fdr, "fdr")
    if view.record.offset is not None:
        raise DataError(
            "the fit has an offset, which only your program can extend; run that on all the data."
        )
    origin, count = view.record.provenance, view.record.values["ability"].shape[1]
    method, draws = method or view.record.diagnostics["method"], count if draws is None else draws
    sampler = {x: origin[x] for x in _SAMPLER if x in origin}
    settings = check_options(method, draws, seed, max_sweeps=max_sweeps, **sampler)
    placement = Placement.of(devices)
    if placement.shared:
        raise DataError("several processes cannot update a fit; use one, with its own `devices`.")
    asked = None if model is None else _like(view.record.model, resolve(model))
    refit = _Refit(asked, method, settings, seed, max_sweeps, redraw, placement, backend)

    members = dict(sources_of(new)._members)
    _check_new(view, members)
    additions, link, items = _step(view, members, overlap, refit)
    items["drifted"] = surest(items["p_drift"].to_numpy(), fdr)
    omitted = items.index[items["drifted"]] if drifted == "omit" else items.index[:0]
    if len(omitted):
        answers = members["static"]
        if not len(kept := answers.items.difference(omitted, sort=False)):
            raise DataError("every item of the new data has drifted; use drifted='keep'.")
        members["static"] = answers.select(items=kept)
        additions, link, _ = _step(view, members, overlap, refit)
    return announced(Posterior(_with_history(view, additions, link, items, fdr, len(omitted))))


def _like(fitted: Model, asked: Model) -> Model:
    dims = getattr(fitted, "dims", 1)
    if getattr(asked, "dims", 1) == "auto":
        asked = replace(asked, dims=dims)  # type: ignore[call-arg]
    if asked.name != fitted.name or getattr(asked, "dims", 1) != dims:
        raise DataError(
            f"model={asked!r} has no scale in common with the fit's {fitted!r}; change only its "
            "other options, or fit all the data afresh."
        )
    return asked


def _check_new(view: FitView, members: dict[str, Any]) -> None:
    data = view.record.data
    for member in members.values():
        if view.source_of(member) == "rewards":
            raise DataError(
                "rewards are standardised as one table, and so cannot be added to; join them with "
                "Responses.concat, and fit all the data afresh."
            )
    new, notes = Sources(members), view.record.diagnostics
    subjects = data.subjects.difference(notes["empty_subjects"])
    # Votes compare subjects, so there a shared prompt alone places nobody.
    is_linked = "votes" in members and members["votes"].subjects.isin(subjects).any()
    if (answers := members.get("static")) is not None:
        has_items, has_subjects = parts_of(answers).answered
        is_linked |= answers.subjects[has_subjects].isin(subjects).any()
        is_linked |= (
            answers.items[has_items].isin(data.items.difference(notes["empty_items"])).any()
        )
    if not is_linked:
        items = f" or item ({listed(new.items, 2)}; the fit has {listed(data.items, 2)})"
        raise DataError(
            f"the new data share no subject ({listed(new.subjects, 2)}; the fit has "
            f"{listed(data.subjects, 2)}){items * ('static' in members)} with the fit, so nothing "
            "puts them on its scale; check the ids, or run some of the fit's subjects or items."
        )


def _step(
    view: FitView, members: dict[str, Any], overlap: str | None, refit: _Refit
) -> tuple[dict[str, Addition], Link, pd.DataFrame]:
    """Merge, fit and link; and test the items for drift."""
    before = view.record
    own_scales = getattr(before.model, "_across", None) == "benchmark"
    # Beside scores, a rule for their cells does not bear on votes.
    rules = {"votes": None} if len(members) > 1 and overlap != "trials" else {}
    additions = {
        name: add(view.sources[name], x, rules.get(name, overlap), own_scales)
        for name, x in members.items()
    }
    whole = [
        additions[name].whole if name in additions else view.sources[name]
        for name in sources_of(before.data)._members
    ]
    is_same = all(x.fresh is None for x in additions.values())
    if is_same and overlap != "last" and sources_of(whole).shape == before.data.shape:
        raise DataError(
            "the fit already has all of the new data; if they are another run with the same "
            "results, set `overlap` to 'trials', and if they correct costs or metadata, to 'last'."
        )
    if isinstance(before.model, Graded) and additions["static"].trials:
        raise DataError(
            f"model 'graded' takes one score a cell, and the fit has "
            f"{additions['static'].trials:,} of the new ones; set `overlap` to 'last' or 'first'."
        )
    changed = _new_answers(additions, before.data.subjects) > 0
    after = _refitted(before, whole, bool(changed.any()), refit)
    with stage("Linking to the earlier scale"):
        link = linked(before, after, changed)
        fresh = additions["static"].fresh if "static" in additions else None
        old, now = (answers_of(x, everyone=False) for x in (before, link.record))
        if fresh is None or old is None or now is None or not _reads_alike(before, after.model):
            return additions, link, pd.DataFrame(dict.fromkeys(COLUMNS, np.zeros(0)))
        return additions, link, drift(old, now, fresh)


def _new_answers(additions: dict[str, Addition], subjects: pd.Index) -> np.ndarray:
    return np.sum([x.counts.reindex(subjects, fill_value=0) for x in additions.values()], 0)


def _reads_alike(before: Record, model: Any) -> bool:
    """Whether an item's parameters mean in this model what they did."""
    old: Any = before.model
    names = old._names(parts_of(before.data)) if hasattr(old, "scale") else []
    is_alike = all(pick(old.scale, x) == pick(model.scale, x) for x in names)
    return is_alike and getattr(old, "categories", None) == getattr(model, "categories", None)


def _refitted(before: Record, whole: list[Any], has_changed: bool, refit: _Refit) -> Record:
    with refit.placement.watched():
        with located("with the new data"):
            job = make_job(whole, refit.model or _as_asked(before), refit.placement)
        chosen, job = job.model, job if refit.model else _with_same_slopes(job, before)
        with using(choose_backend(refit.backend, refit.placement, job.work(refit.method))):
            head = _head(job, before, has_changed, refit)
            options = refit.method, refit.settings, refit.seed, refit.max_sweeps
            after = view_of(find_posterior(job, *options, head=head)).record
    if chosen != job.model:
        _note_slopes(after, chosen)
    after.provenance.update({"init": "earlier fit"} if head else {})
    if refit.model is None:
        after.provenance["model_chosen_by"] = before.provenance.get("model_chosen_by", "user")
    return after


def _head(job: Job, before: Record, has_changed: bool, refit: _Refit) -> Centre | Outcome | None:
    """What can be taken from the earlier fit: its draws, its centre or nothing."""
    check_spread(job, refit.method)
    check_clusters(job.data.item_metadata)
    check_room(job, refit.settings.draws)
    if job.model._sites() != before.model._sites() or not _reads_alike(before, job.model):
        return None
    if (start := resuming.resumed(job, before)) is None:
        return None
    may_carry = not (has_changed or refit.redraw or refit.model) and refit.method == "laplace"
    if may_carry and resuming.is_slight(job, before, refit.settings.draws):
        centre = find_centre(job, start, refit.max_sweeps, resuming.CARRIED_TOLERANCE)
        if outcome := resuming.carried(centre, before, refit.seed):
            return outcome
    return find_centre(job, start, refit.max_sweeps)


def _as_asked(before: Record) -> Model:
    """The fit's model, but with the slopes' prior left open again if the fit chose it."""
    was_chosen = before.diagnostics.get("slopes_held")
    return replace(before.model, slope_spread=None) if was_chosen else before.model  # type: ignore[call-arg]


def _with_same_slopes(job: Job, before: Record) -> Job:
    """Keep the slopes as free as they were, since their prior bears on what ability means."""
    old, new = cast(tuple[Any, Any], (before.model, job.model))
    if not hasattr(old, "slope_spread"):
        return job
    kept = old.slope_spread
    if getattr(old, "_across", None) == "benchmark" and not isinstance(kept, float):
        known = old._names(parts_of(before.data))
        further = {name: x for name, x in dict(new.slope_spread or {}).items() if name not in known}
        kept = dict(kept or {}) | further or None
    return replace(job, model=replace(new, slope_spread=kept))


def _note_slopes(after: Record, chosen: Any) -> None:
    """Say what a fresh fit would choose. Slopes that are too free are a cause for doubt."""
    remedy = f"update with model={chosen.name!r} (--model) to choose anew"
    if after.diagnostics.get("slopes_held"):
        note = f"a fresh fit would have other slopes (slope_spread={chosen.slope_spread}); {remedy}"
        after.diagnostics["reading"].append(note)
    else:
        after.diagnostics["warnings"].append(
            f"A fresh fit would hold the slopes together (slope_spread={chosen.slope_spread}), "
            f"lest ability be a contrast between subjects; {remedy}."
        )


def _with_history(
    view: FitView,
    additions: dict[str, Addition],
    link: Link,
    items: pd.DataFrame,
    fdr: float,
    omitted: int,
) -> Record:
    before, after = view.record, link.record
    ids, ability = after.data.subjects, view.pooled("ability")
    earlier = {"before": ability.mean(0, float), "before_sd": ability.std(0).astype(float)}
    subjects = pd.DataFrame(earlier | {"own": link.own}, before.data.subjects).reindex(ids)
    subjects["new_answers"] = _new_answers(additions, ids)
    # A subject's first answers replace its prior, which no recalibration bears on.
    is_first = ids.isin(before.diagnostics["empty_subjects"]) & (subjects["new_answers"] > 0)
    move = after.pooled()["ability"].mean(0, float) - subjects["before"]
    subjects["own"] = subjects["own"].mask(is_first, move)
    subjects["anchor"] = before.data.subjects[link.anchors].get_indexer(ids) >= 0
    subjects["reference"] = before.reference.get_indexer(ids) >= 0

    added = np.subtract(after.data.shape, before.data.shape).tolist()
    is_carried = after.diagnostics.get("curvature") == "carried"
    facts = {
        "number": before.diagnostics.get("update", {}).get("number", 0) + 1,
        "new_subjects": added[0],
        "new_items": added[1],
        "carried": len(ids) - resuming.drawn_subjects(before) if is_carried else 0,
        "fdr": float(fdr),
        "omitted": omitted,
    }
    notes = [
        f"update {facts['number']}, on the scale of the first fit's "
        f"{counted(len(before.reference), 'subject')}",
        *(note for x in additions.values() for note in x.notes),
    ]
    if omitted:
        notes.append(f"the new answers to {counted(omitted, 'drifted item')} are left out")
    diagnostics = after.diagnostics | {
        "update": facts,
        "reading": after.diagnostics["reading"] + notes,
    }
    history = History(subjects, items.rename_axis("item"))
    return after._replace(diagnostics=diagnostics, history=history)
