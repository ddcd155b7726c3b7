"""Posteriors, whichever engine made them."""

from collections.abc import Iterable
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from jirt.data.comparisons import Comparisons
from jirt.data.responses import parts_of
from jirt.data.sampling import Sampling, check_clusters
from jirt.data.sources import Data, Sources, annotate_each, sources_of
from jirt.models.base import Model
from jirt.posterior import arviz_adapter, storage
from jirt.posterior.arviz_groups import requested_groups
from jirt.posterior.comparison_observations import predict_pairs
from jirt.posterior.free_slopes import spanning_free_difficulties, spanning_free_slopes
from jirt.posterior.intervals import check_resolution, summarise
from jirt.posterior.labelled import ids_along, label, label_cells
from jirt.posterior.record import Record, answers_of
from jirt.posterior.review import explained, extent, summary_lines
from jirt.posterior.score_observations import predicted_table
from jirt.posterior.stored_data import comparisons_group
from jirt.posterior.view import FitView
from jirt.support.errors import DataError, check_choice, check_count, warn
from jirt.support.files import PathLike
from jirt.support.plots import draw_intervals, plotted
from jirt.support.results import as_html
from jirt.support.text import counted

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from numpyro.infer import MCMC


class Posterior:
    """Draws of every parameter, with the data and the model behind them. Immutable.

    It comes from `jirt.fit`, `jirt.update` or `jirt.load`. Each draw is on the standardised scale,
    which after an update is the first fit's.
    """

    __slots__ = ("_record", "_view")

    def __init__(self, record: Record) -> None:
        for array in (*record.values.values(), *record.sample_stats.values()):
            array.setflags(write=False)
        self._record, self._view = record, FitView(record)

    @classmethod
    def from_numpyro(cls, mcmc: "MCMC", data: Data, model: Model | str | None = None) -> Self:
        """Take the draws of `jirt.numpyro_model`, or of a program that extends it.

        The model's sites are standardised and the chains are checked, as in `jirt.fit`. Further
        sites are kept as they are, for `draws` and `summary`. An `offset` is carried into
        predictions, model checks and saved files; a new subject's is taken as 0.

        Parameters
        ----------
        mcmc
            A ``numpyro.infer.MCMC`` that has been run.
        data, model
            What `jirt.numpyro_model` was given.
        """
        from jirt.posterior.from_numpyro import from_sampler

        return cls(from_sampler(mcmc, data, model))

    @property
    def data(self) -> Any:
        """The `Responses` or `Comparisons` that were fitted, with the scores as recorded.

        Several kinds come as a sequence, which has the ``subjects`` and the ``items`` of them all.
        """
        return self._view.data

    @property
    def model(self) -> Model:
        """The model that was fitted, with any option that the fit chose."""
        return self._record.model

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How the fit went. ``warnings`` holds the text of every `FitWarning` it raised."""
        return deepcopy(self._record.diagnostics)

    @property
    def provenance(self) -> dict[str, Any]:
        """How the fit was made: the model, the method, the seed and library versions."""
        return deepcopy(self._record.provenance)

    @property
    def draws(self) -> "xr.Dataset":
        """Read-only draws by chain, draw and subject or item. Laplace gives one chain."""
        return label(
            self.model,
            self._record.data,
            {name: self._view.variable(name) for name in self._view.names},
        )

    def summary(self, name: str = "ability", *, prob: float = 0.95) -> pd.DataFrame:
        """Return ``mean``, ``median``, ``sd``, ``lower`` and ``upper`` of a parameter, by id.

        An item parameter's table also has ``informative``, which is false where all the item's
        answers are alike. Read ``difficulty`` by its median: it is heavy-tailed. A variable
        with several dimensions, such as ``benchmark_ability``, is indexed by all of them.

        Where the fit held the slopes together, their ``sd``, ``lower`` and ``upper`` also span
        what each item's own scores allow, and so are wider than their draws; as are the intervals
        of ``difficulty``.
        """
        check_choice("parameter", name, self._view.names)
        if name in self._record.diagnostics.get("narrow", ()):
            warn(f"In this fit, Laplace's intervals of {name} are too narrow; use method='nuts'.")
        draws = self._view.pooled(name)
        check_resolution(prob, len(draws))
        levels = ids_along(self.model, self._record.data, name, draws.shape[1:])
        levels = levels or [pd.Index([name], name="parameter")]
        index = pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]
        summary = summarise(draws.reshape(len(draws), -1), prob)
        if name == "discrimination" and self._record.diagnostics.get("slopes_held"):
            summary = spanning_free_slopes(summary, self._record, prob)
        if name == "difficulty" and self._record.diagnostics.get("slopes_held"):
            intercepts = self._view.pooled("intercept")
            summary = spanning_free_difficulties(summary, self._record, prob, intercepts)
        table = pd.DataFrame(summary, index)
        if name in self.model._held():
            table[["sd", "lower", "upper"]] = np.nan
        if index.names == ["item"]:
            table["informative"] = ~index.isin(self._record.diagnostics["uninformative_items"])
        return table

    def predict(
        self,
        comparisons: Comparisons | None = None,
        *,
        metric: str | None = None,
        subjects: Iterable[object] | None = None,
        items: Iterable[object] | None = None,
    ) -> Any:
        """Return the posterior mean score of every subject on every item, answered or not.

        Scores are on the data's own scale. Where there are several metrics, name one; a cell's
        prediction then also uses the other metrics' scores of that same output. `subjects` and
        `items` limit the table, so that a huge one can be taken in parts.

        Given `comparisons`, return instead an array with the chance that `a` wins each, if it is
        decisive. A prompt that was not fitted is taken to be like those that were.
        """
        if comparisons is not None:
            return predict_pairs(self._record, comparisons)
        return predicted_table(self._record, metric, subjects, items)

    def to_arviz(
        self,
        *,
        log_likelihood: str | None = None,
        posterior_predictive: bool = False,
        seed: int = 0,
        max_gigabytes: float = 4.0,
    ) -> Any:
        """Return an ``InferenceData`` on ArviZ 0.23, and an ``xarray.DataTree`` on ArviZ 1.x.

        Parameters
        ----------
        log_likelihood
            Add the group that ``arviz.loo`` needs, for each observed ``"cell"`` or ``"item"``.
            It has a variable for each source: ``score``, ``reward`` and ``target``, for votes.
        posterior_predictive, seed
            Add a simulated table for each draw, laid out like ``observed_data``.
        max_gigabytes
            Refuse where those two groups would take more memory than this.
        """
        data, groups = self._record.data, {"posterior": self.draws}
        if self._record.sample_stats:
            groups["sample_stats"] = label(self.model, data, self._record.sample_stats)
        for name, member in self._view.sources.items():
            if isinstance(member, Comparisons):
                groups[name] = comparisons_group(member)
                continue
            cells = parts_of(member).cells
            totals = np.where(cells.observed, cells.totals, np.float32(np.nan))
            groups["observed_data"] = label_cells(member, {"score": totals}).transpose()
            groups["constant_data"] = label_cells(member, {"trials": cells.trials}).transpose()
        groups |= requested_groups(
            self._view, log_likelihood, posterior_predictive, seed, max_gigabytes
        )
        return arviz_adapter.container(groups)

    def annotate(
        self, *, subjects: pd.DataFrame | None = None, items: pd.DataFrame | None = None
    ) -> Self:
        """Return a copy whose data have this metadata attached, as by `Responses.annotate`.

        Nothing is refitted, so a model of several benchmarks keeps its own. An item column
        ``cluster`` takes effect at once.
        """
        data = self._record.data
        if isinstance(data, Sources):
            members = annotate_each(list(data), {"subjects": subjects, "items": items})
            return self._with_data(sources_of(members))
        found = data.annotate(subjects=subjects, items=items)
        if "benchmark_ability" in self._view.names:
            kept = data.item_metadata.filter(["benchmark", "metric"])
            found = found.annotate(items=kept) if kept.shape[1] else found
        return self._with_data(found)

    def _with_data(self, data: Any) -> Self:
        check_clusters(data.item_metadata)
        diagnostics = self.diagnostics
        if Sampling.of(data.item_metadata).is_clustered:  # which is what those warnings asked for
            met, diagnostics["dependence"] = diagnostics.get("dependence", []), []
            diagnostics["warnings"] = [x for x in diagnostics["warnings"] if x not in met]
        return type(self)(self._record._replace(data=data, diagnostics=diagnostics))

    def plot(self, ax: "Axes | None" = None, *, name: str = "ability", top: int = 40) -> "Axes":
        """Draw the median and the 95% interval of a parameter, for its `top` greatest entries."""
        check_count("top", top)
        shown = (table := self.summary(name)).nlargest(top, "median")

        def draw(ax: "Axes") -> None:
            draw_intervals(ax, shown["median"], shown["lower"], shown["upper"])
            part = f": the top {len(shown):,} of {len(table):,}" if top < len(table) else ""
            ax.set_xlabel(f"{name}{part}", parse_math=False)

        return plotted(draw, (8, 1.3 + 0.22 * len(shown)), ax)

    def save(self, path: PathLike) -> None:
        """Write one self-contained netCDF file. A failure leaves an existing file as it was."""
        storage.save(self._record, self._view.widened, path)

    def __repr__(self) -> str:
        chains, draws, subjects = self._record.values["ability"].shape
        head = (
            f"Posterior: {self.model.name} by {self._record.diagnostics['method']}, "
            f"{extent(subjects, self.data.shape[1] if self._view.has_items else 0)}, "
            f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"
        )
        notes = self._record.diagnostics.get("reading", []) + self._cluster_notes()
        notes += explained(self._record.pooled())
        return summary_lines(head, self._record.diagnostics | {"reading": notes})

    def _cluster_notes(self) -> list[str]:
        if (effects := self._view.design_effects) is None:
            return []
        clusters = len(Sampling.of(self._record.data.item_metadata).sizes)
        width = np.sqrt(np.maximum(effects.effect, 1)).mean()
        return [f"{counted(clusters, 'cluster')} of items make intervals {width:.2f} times as wide"]

    def _repr_html_(self) -> str:
        ability = pd.DataFrame(summarise(self._view.pooled("ability"), 0.95), self.data.subjects)
        return as_html(repr(self).split("\n"), ability.sort_values("mean", ascending=False))


def check_posterior(post: object) -> None:
    if not isinstance(post, Posterior):
        raise DataError(
            f"got a {type(post).__name__} where a Posterior belongs; "
            "pass the result of jirt.fit or jirt.load."
        )


def view_of(post: Posterior) -> FitView:
    """All that an analysis may know of a fit."""
    check_posterior(post)
    return post._view


def of_answers(post: Posterior) -> Posterior:
    """The posterior as it bears on `Responses`: of a joint fit, the part for the static source."""
    if (record := answers_of(view_of(post).record, everyone=False)) is None:
        raise DataError(
            "this needs right and wrong answers, and the fit has only comparisons; see jirt.rank "
            "and jirt.residuals."
        )
    return post if record is post._record else Posterior(record)
