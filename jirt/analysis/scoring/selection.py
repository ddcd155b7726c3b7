"""`select`: a few items that stand for the whole bank."""

from functools import partial

import numpy as np
import pandas as pd

from jirt.analysis.amounts import amounts_of
from jirt.analysis.costs import costs_from_usage, usage_name, usage_names
from jirt.analysis.scoring.bank import Bank, bank_of
from jirt.analysis.scoring.designs import STRATEGIES, Planner, Request
from jirt.analysis.scoring.exports import origins
from jirt.analysis.scoring.subsets import Subset
from jirt.analysis.scoring.validation import Trial
from jirt.data.parts import Parts
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import (
    DataError,
    check_choice,
    check_count,
    check_positive,
    check_prob,
    check_seed,
    warn,
)
from jirt.support.text import counted, listed, quoted
from jirt.support.units import Units


def select(
    post: Posterior,
    *,
    size: int | None = None,
    budget: float | None = None,
    target: float | None = None,
    strategy: str = "balanced",
    cost: str = "cost",
    balance: bool = True,
    validate: bool = True,
    seed: int = 0,
) -> Subset:
    """Choose the items to run new subjects on. Pass the result to `jirt.score` as `subset`.

    Parameters
    ----------
    size, budget, target
        Give one: the number of items; the most that they may cost; or the rank correlation with
        the full score that they should reach on subjects left out of the fit. By default 100 items.
    strategy
        ``"balanced"`` draws the uncertain items more often, with known probabilities, and so that
        the draw matches the bank. ``"random"`` draws all alike. ``"discrimination"``, ``"point"``
        and ``"expected"`` take the best by slope or by `jirt.information`; those can be several
        times worse than random items for a subject stronger than the fitted ones.
    cost
        What a `budget` is spent on: an item column, or else a column of `Responses.usage`, such as
        ``"tokens"``. An item then costs its mean over the fitted subjects.
    balance
        Give each benchmark its share of the items.
    validate
        Whether the result, when shown or saved, refits to measure its error.

    Returns
    -------
    Subset
        Its ``table`` is by item: the ``probability`` that it would be drawn, NaN if it was not by
        chance; its ``easiness``, the median subject's expected share of full marks; and any
        ``benchmark`` and ``cost``.
    """
    bank = bank_of(post)
    check_choice("strategy", strategy, STRATEGIES)
    check_seed(seed)
    if sum(x is not None for x in (size, budget, target)) > 1:
        raise DataError("`size`, `budget` and `target` each set the number of items; give one.")
    trial: Trial = view_of(post).cached("trial", lambda: Trial(post))
    request, warnings = (
        Request(strategy, min(100, len(bank.items)), None, bool(balance)),
        list[str](),
    )
    if size is not None:
        check_size("size", size, bank)
        request = request._replace(total=int(size))
    elif budget is not None:
        costs, warnings = costs_of(bank, cost, budget)
        request = request._replace(total=budget, costs=costs)
    elif target is not None:
        check_prob(target, "target")
        request = request._replace(total=trial.size_for(target, request))
        if request.total == len(bank.items):
            warnings.append(
                f"No subset reached a rank correlation of {target}, so this is the whole bank."
            )
            warn(warnings[0])
    planner: Planner = view_of(post).cached("planner", lambda: Planner(bank))
    drawn, chances = planner.choose(request, np.random.default_rng(seed))

    easiness = bank.predictions(bank.traits_at(np.median(bank.calibrated))).mean
    table = pd.DataFrame(
        {"probability": np.nan if chances is None else chances, "easiness": easiness}, bank.items
    )
    if "benchmark" in bank.metadata:
        table["benchmark"] = bank.groups[1][bank.groups[0]]
    if request.costs is not None:
        table["cost"] = request.costs
    return Subset(
        table.iloc[drawn],
        (trial.obstacle or partial(trial.table, request)) if validate else "`validate` was off",
        strategy=strategy,
        seed=int(seed),
        bank=bank.digest,
        bank_size=len(bank.items),
        bank_histogram=np.histogram(easiness.clip(0, 1), 10, (0, 1))[0].tolist(),
        per_point=Units.of(bank.encoding.overall.bounds, 1).per_point,
        warnings=warnings,
        **origins(bank, drawn),
    )


def check_size(name: str, size: int, bank: Bank) -> None:
    check_count(name, size)
    if size > len(bank.items):
        raise DataError(
            f"{name}={size:,} is more than the bank's {counted(len(bank.items), 'item')}; "
            "ask for fewer."
        )


def costs_of(bank: Bank, column: str, budget: float) -> tuple[np.ndarray, list[str]]:
    """By item; and any doubt about them, of which this has warned."""
    check_positive("budget", budget)
    if column in bank.metadata:
        costs, doubts = amounts_of(bank.metadata[column], "cost"), list[str]()
    elif bank.parts is not None and (name := usage_name(bank.parts, column)):
        costs, doubts = _usual_costs(bank.parts, name)
    else:
        raise DataError(
            f"a budget needs the item column {quoted(column)}, or usage of that name, and the fit "
            f"has {listed([*usage_names(bank.parts), *bank.metadata.columns], 12) or 'none'}; "
            "attach it with `annotate`, or name another with `cost=`."
        )
    if budget < costs.min():
        raise DataError(
            f"budget={budget:g} buys no item, since the cheapest costs {costs.min():g}; raise it."
        )
    for doubt in doubts:
        warn(doubt)
    return costs, doubts


def _usual_costs(parts: Parts, name: str) -> tuple[np.ndarray, list[str]]:
    """Each item's mean over the subjects that logged any usage, with holes filled in."""
    found = costs_from_usage(parts, name)
    if (unknown := np.isnan(found.size)).all():
        raise DataError(f"the usage {quoted(name)} is 0 throughout; name another with `cost=`.")
    doubt = (
        f"No {quoted(name)} was logged for {listed(parts.items.index[unknown], 3)}, so the budget "
        "takes each at the mean of the other items."
    )
    return np.where(unknown, 1, found.size) * np.nanmean(found.rate), [doubt] * int(unknown.any())
