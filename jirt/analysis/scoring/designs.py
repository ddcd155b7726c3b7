"""The ways of choosing a fixed set of items."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from jirt.analysis.scoring import cube
from jirt.analysis.scoring.balancing import Balancer
from jirt.analysis.scoring.bank import Bank
from jirt.analysis.scoring.fisher import mean_information

STRATEGIES = ("balanced", "random", "discrimination", "point", "expected")


class Request(NamedTuple):
    strategy: str
    total: float  # items; or with `costs`, a budget
    costs: np.ndarray | None
    balance: bool


class Planner:
    """Chooses from one bank, and keeps what every choice needs."""

    def __init__(self, bank: Bank) -> None:
        self.bank, self._values = bank, dict[str, np.ndarray]()
        self._plans: dict[tuple, tuple[np.ndarray, np.ndarray]] = {}

    def values(self, strategy: str) -> np.ndarray:
        """What a strategy that takes the best items ranks them by."""
        if strategy == "discrimination":
            return (self.bank.slopes @ self.bank.direction).mean(0)
        if strategy not in self._values:
            self._values[strategy] = mean_information(self.bank, strategy)
        return self._values[strategy]

    @cached_property
    def _balancer(self) -> Balancer:
        return Balancer(self.bank)

    def _plan(
        self, total: float, costs: np.ndarray, strata: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The last is kept, since validation draws from it many times."""
        if (key := (total, costs.tobytes(), strata.tobytes())) not in self._plans:
            scaled = partial(_chances, total=total, costs=costs, strata=strata)
            self._plans = {key: self._balancer.plan(scaled, costs)}
        return self._plans[key]

    def choose(
        self, request: Request, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The positions; and if they were drawn, every item's probability."""
        strata = self.bank.groups[0] * request.balance
        costs = np.ones(len(strata)) if request.costs is None else request.costs
        if request.strategy not in ("balanced", "random"):
            return _best(self.values(request.strategy) / costs, costs, strata, request.total), None
        total = min(request.total, costs.sum())
        values, kept = np.ones(len(strata)), np.zeros((len(strata), 0))
        if request.strategy == "balanced":
            values, kept = self._plan(total, costs, strata)
        while True:
            chances = _chances(values, total, costs, strata)
            columns = kept[:, : int(chances.sum() / 2.5)]
            if request.costs is not None:
                columns = np.column_stack([costs * chances, columns])
            drawn = cube.draw(chances, strata, columns, rng)
            if len(drawn) and costs[drawn].sum() <= request.total * (1 + 1e-9):
                return drawn, chances
            total *= 0.995 if len(drawn) else 1  # Rounding overspent, so aim a little lower.
            total = max(total, costs.min() / 2)


def _chances(values: np.ndarray, total: float, costs: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """In proportion to the values, within each stratum."""
    chances = np.empty(len(values))
    for number, quota in enumerate(_quotas(costs, strata, total)):
        own = strata == number
        chances[own] = cube.capped(values[own], quota, costs[own])
    return chances


def _quotas(costs: np.ndarray, strata: np.ndarray, total: float) -> np.ndarray:
    """Each stratum's share of the total: by its size, and one item at least where that is cheap."""
    whole, least = np.bincount(strata, costs), np.bincount(strata, costs) / np.bincount(strata)
    quotas = whole * total / whole.sum()
    if 2 * least.sum() <= total and (short := quotas < least).any():
        spare = np.where(short, 0, quotas - least)
        quotas = least + spare * (total - least.sum()) / spare.sum()
    return quotas


def _best(worth: np.ndarray, costs: np.ndarray, strata: np.ndarray, total: float) -> np.ndarray:
    """The strata take turns, in proportion to their quotas, to give their best remaining item."""
    turn, quotas = np.empty(len(worth)), _quotas(costs, strata, total)
    for number, quota in enumerate(quotas):
        own = np.flatnonzero(strata == number)
        own = own[np.argsort(-worth[own], kind="stable")]
        turn[own] = (costs[own].cumsum() - costs[own] / 2) / quota
    order = np.argsort(turn, kind="stable")
    order = order[costs[order] <= total]
    return order[costs[order].cumsum() <= total * (1 + 1e-9)]
