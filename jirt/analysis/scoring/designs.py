"""The ways of choosing a fixed set of items."""

from typing import NamedTuple

import numpy as np

from jirt.analysis.scoring import cube
from jirt.analysis.scoring.bank import Bank, ItemPredictions
from jirt.analysis.scoring.fisher import mean_information

STRATEGIES = ("balanced", "random", "discrimination", "point", "expected")

_STRONGER = (0.5, 1.5, 2.5)  # SDs above the strongest fitted subject, where a new one may be
_TYPICAL, _MOST_COLUMNS, _MOST_PEERS = 10, 24, 200
_INFORMATION_SHARE, _WEIGHT_FLOOR = 0.3, 1.7


class Request(NamedTuple):
    strategy: str
    total: float  # items; or with `costs`, a budget
    costs: np.ndarray | None
    balance: bool


def interest(bank: Bank, predictions: ItemPredictions, share: float) -> np.ndarray:
    """The variance that asking each item removes.

    That is its own; and for a `share`, what it tells of ability, scaled to the same mean.
    """
    told = np.maximum(predictions.gradient @ bank.direction, 0) ** 2 / (
        predictions.variance + 1e-12
    )
    return (1 - share) * predictions.variance + share * told * predictions.variance.mean() / (
        told.mean() + 1e-30
    )


class Planner:
    """Chooses from one bank, and keeps what every choice needs."""

    def __init__(self, bank: Bank) -> None:
        self.bank, self._values = bank, dict[str, np.ndarray]()
        self._columns = np.zeros((len(bank.items), 0))

    def values(self, strategy: str) -> np.ndarray:
        """What a strategy ranks the items by, or draws them in proportion to."""
        bank = self.bank
        if strategy not in self._values:
            if strategy == "balanced":
                found = self._prepare()
            elif strategy == "random":
                found = np.ones(len(bank.items))
            elif strategy == "discrimination":
                found = (bank.slopes @ bank.direction).mean(0)
            else:
                found = mean_information(bank, strategy)
            self._values[strategy] = found
        return self._values[strategy]

    def _prepare(self) -> np.ndarray:
        """Neyman's weights, for subjects like the fitted ones and stronger; and what to balance."""
        bank = self.bank
        levels = np.quantile(bank.calibrated, (np.arange(_TYPICAL) + 0.5) / _TYPICAL)
        levels = np.append(levels, bank.calibrated.max() + bank.spread * np.array(_STRONGER))
        predictions_by_metric = [bank.predictions(bank.traits_at(x)) for x in levels]
        variance = np.mean(
            [interest(bank, x, _INFORMATION_SHARE) for x in predictions_by_metric], 0
        )
        weights = np.sqrt(variance + _WEIGHT_FLOOR * bank.floor)
        # The directions in which subjects' weighted scores vary most, apart from the size's own.
        peers = bank.peers[0][:: -(-len(bank.peers[0]) // _MOST_PEERS) or 1]
        emphasis = np.sqrt(max(len(peers), _TYPICAL) / _TYPICAL)
        rows = np.vstack(
            [
                peers,
                *(emphasis * x.mean for x in predictions_by_metric[_TYPICAL * bool(len(peers)) :]),
            ]
        )
        rows = (rows - np.outer(rows.sum(1), weights / weights.sum())) / np.sqrt(weights)
        vectors = np.linalg.eigh(rows @ rows.T)[1][:, ::-1][:, :_MOST_COLUMNS]
        self._columns = (vectors.T @ rows * np.sqrt(weights)).T
        return weights

    def choose(
        self, request: Request, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The positions; and if they were drawn, every item's probability."""
        values, strata = self.values(request.strategy), self.bank.groups[0] * request.balance
        costs = np.ones(len(values)) if request.costs is None else request.costs
        if request.strategy not in ("balanced", "random"):
            return _best(values / costs, costs, strata, request.total), None
        if request.strategy == "balanced":
            values = values / np.sqrt(costs)
        total = min(request.total, costs.sum())
        while True:
            chances = np.empty(len(values))
            for number, quota in enumerate(_quotas(costs, strata, total)):
                own = strata == number
                chances[own] = cube.capped(values[own], quota, costs[own])
            columns = self._columns[
                :, : int(chances.sum() / 2.5) * (request.strategy == "balanced")
            ]
            if request.costs is not None:
                columns = np.column_stack([costs * chances, columns])
            drawn = cube.draw(chances, strata, columns, rng)
            if len(drawn) and costs[drawn].sum() <= request.total * (1 + 1e-9):
                return drawn, chances
            total *= 0.995 if len(drawn) else 1  # Rounding overspent, so aim a little lower.
            total = max(total, costs.min() / 2)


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
