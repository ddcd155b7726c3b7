"""The one-parameter logistic model."""

from dataclasses import dataclass

from jirt.models.hierarchical import Hierarchical


@dataclass(frozen=True, kw_only=True, repr=False)
class Rasch(Hierarchical):
    """The 1PL, ``"1pl"``: ``logit = ability + intercept``. Abilities are in logits.

    Sites::

        ability_scale    ~ InverseGamma(2, 3)
        intercept_mean   ~ StudentT(3, 0, 2.5)
        intercept_scale  ~ LogNormal(0.5, 0.75)
        ability          ~ Normal(0, ability_scale)                 one a subject
        intercept        ~ Normal(intercept_mean, intercept_scale)  one an item
        score            ~ Binomial(trials, sigmoid(logit))         observed

    A posterior also holds ``difficulty``, which is ``-intercept``.

    Parameters
    ----------
    priors
        NumPyro distributions by site, in place of the defaults. One on a site of each subject or
        item holds for all of them, and removes the hyperparameters of that site.
    repeats
        ``"correlated"`` learns how far repeated trials of a cell agree, as the site
        ``repeat_correlation ~ Uniform(0, 1)``. ``"independent"`` takes each as new evidence.
    """

    name = "1pl"
    _free_slopes = False
