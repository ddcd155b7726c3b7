"""The coordinates that NUTS moves in. They change how well it mixes, never what it samples."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jirt.inference.hyper import constrain
from jirt.inference.variational import Centre
from jirt.models.base import ITEM_AXES, SUBJECT_AXES, Model
from jirt.models.gaussians import apply, inverse

# Small matrices and vectors as lists, each entry an array over the units. The gradient through
# stacked 2 x 2 matrices cost several times as much as the likelihood's.
Vector = list[Array]
Triangle = list[list[Array]]


class Point(NamedTuple):
    subjects: Float[Array, "free subject"]
    items: Float[Array, "free item"]
    hyper: Float[Array, " hyper"]


class Frame(NamedTuple):
    """Count each unit in SDs of its site times its prior, at the current hyperparameters.

    That is the centred form for a unit with many answers and the non-centred form for one with
    few, so the hyperparameters mix either way.
    """

    model: Model
    by_subject: bool
    centre: Centre

    def _axes(self, hyper: Array) -> Iterator[tuple[Triangle, Vector]]:
        """For each side, the Cholesky factor R of each unit's precision, and R' times its mean."""
        model = self.model
        priors = model._populations(constrain(model, hyper)[0])
        stretch = jnp.ones(())
        if self.by_subject and model._free_slopes:
            # Few items hardly fix the unit of ability, so let the sites follow it.
            stretch = jnp.sqrt(priors[0].cov[0, 0] / self.centre.expansion.value.subjects.cov[0, 0])
        scalings = jnp.array([[1 / stretch, 1.0], [stretch, 1.0]])
        for sites, prior, free, scaling in zip(
            self.centre.sites, priors, model._free, scalings, strict=True
        ):
            mean, cov = prior.restrict(free)
            precision, scale = inverse(cov), scaling[free]
            shift = apply(precision, mean)
            root: Triangle = []
            origin: Vector = []
            for i in range(len(mean)):
                root.append([])
                for j in range(i + 1):
                    entry = sites.precision[:, i, j] * scale[i] * scale[j] + precision[i, j]
                    entry -= sum(root[i][k] * root[j][k] for k in range(j))
                    root[i].append(jnp.sqrt(entry) if i == j else entry / root[j][j])
                known = sum(root[i][k] * origin[k] for k in range(i))
                origin.append((sites.shift[:, i] * scale[i] + shift[i] - known) / root[i][i])
            yield root, origin

    def encode(self, values: Point) -> Point:
        sides = []
        for (root, origin), side in zip(self._axes(values.hyper), values[:2], strict=True):
            size = len(root)
            rows = [
                sum(root[k][i] * side[k] for k in range(i, size)) - origin[i] for i in range(size)
            ]
            sides.append(jnp.stack(rows))
        return Point(sides[0], sides[1], values.hyper)

    def decode(self, position: Point) -> tuple[Point, Array]:
        """The parameters at a position, and the log determinant of that map."""
        sides, log_volume = [], jnp.zeros(())
        for (root, origin), side in zip(self._axes(position.hyper), position[:2], strict=True):
            rows: dict[int, Array] = {}
            for i in reversed(range(len(root))):
                known = sum(root[k][i] * row for k, row in rows.items())
                rows[i] = (side[i] + origin[i] - known) / root[i][i]
                log_volume -= jnp.log(root[i][i]).sum()
            sides.append(jnp.stack([rows[i] for i in range(len(root))]))
        return Point(sides[0], sides[1], position.hyper), log_volume

    def potential(self, program: Callable[[], None], position: Point) -> Array:
        """Minus the program's log density at a position."""
        from numpyro.infer.util import log_density

        model = self.model
        values, log_volume = self.decode(position)
        sites, on_real_line = constrain(model, position.hyper)
        # The program counts the hyperpriors itself, so only their change of variable is added.
        log_volume += on_real_line - sum(
            d.log_prob(sites[x]) for x, d in model._hyperpriors().items()
        )
        for side, names, free in zip(
            values[:2], (SUBJECT_AXES, ITEM_AXES), model._free, strict=True
        ):
            sites |= dict(zip(names[free], side, strict=True))
        return -log_density(program, (), {}, sites)[0] - log_volume
