"""The models as plain NumPyro programs."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jirt.data.responses import Responses, parts_of
from jirt.models.base import ITEM_AXES, SUBJECT_AXES, Model
from jirt.models.gaussians import Gaussian, cholesky
from jirt.models.registry import model_for


def numpyro_model(data: Responses, model: Model | str | None = None) -> Callable[[], None]:
    """Return the posterior that `fit` approximates or samples, as a function of no arguments.

    The model's docstring lists the sites. The observed site ``score`` holds the successes, as
    subjects by items. Its draws are on the model's own scale, not standardised.

    Examples
    --------
    >>> import jirt, numpyro
    >>> data, _ = jirt.simulate("2pl", subjects=4, items=6)
    >>> program = numpyro.handlers.seed(jirt.numpyro_model(data), 0)
    >>> numpyro.handlers.trace(program).get_trace()["ability"]["value"].shape
    (4,)
    """
    import numpyro

    from jirt.models.likelihood import Scores

    chosen = model_for(data, model)
    family = chosen._family
    cells = parts_of(data).cells
    successes, trials, _ = family.decode(tuple(jnp.asarray(x.T) for x in cells.arrays))

    def program() -> None:
        hyper = {site: numpyro.sample(site, prior) for site, prior in chosen._hyperpriors().items()}
        subject_prior, item_prior = chosen._populations(hyper)
        with numpyro.plate("subject", data.shape[0]):
            subjects = _sample_side(subject_prior, SUBJECT_AXES, chosen._free[0])
        with numpyro.plate("item", data.shape[1]):
            items = _sample_side(item_prior, ITEM_AXES, chosen._free[1])
        logit = jnp.matmul(subjects.T, items, precision="highest")
        numpyro.sample(
            "score", Scores(family, logit, trials, cells.kind != "binary"), obs=successes
        )

    return program


def _sample_side(prior: Gaussian, sites: tuple[str, ...], free: slice) -> Array:
    """Sample each free coordinate as its own site, given those before it."""
    import numpyro
    from numpyro import distributions as dist

    root = cholesky(prior.restrict(free).cov)
    axes = list(prior.mean)
    surprises: list[Array] = []
    for row, axis in enumerate(range(free.start, free.stop)):
        mean = prior.mean[axis] + sum(root[row, k] * z for k, z in enumerate(surprises))
        axes[axis] = numpyro.sample(sites[axis], dist.Normal(mean, root[row, row]))
        surprises.append((axes[axis] - mean) / root[row, row])
    return jnp.stack(jnp.broadcast_arrays(*axes))
