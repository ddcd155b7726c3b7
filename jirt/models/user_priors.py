"""The priors that an analyst chose, as a value that can be hashed, compared and saved."""

import hashlib
import inspect
import json
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from jirt.arrays.backend import jax
from jirt.models.links import Link, bounds, log_density
from jirt.support.errors import DataError, located

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_EXAMPLE = "numpyro.distributions.Normal(0, 1)"
# What NumPyro raises for arguments that it cannot use.
_REFUSALS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class _Prior:
    """One site's prior. ``usable`` is None if it was loaded from its text alone."""

    description: str  # As JSON, which is what makes it hashable.
    usable: "tuple[Distribution, Link] | None" = field(compare=False)

    def __str__(self) -> str:
        return _text(json.loads(self.description))


class UserPriors(Mapping[str, "Distribution"]):
    """A model's ``priors=``: site names, each with a scalar NumPyro distribution.

    Models are static under ``jax.jit``, so this is immutable and equal by value.
    """

    def __init__(self, given: "Mapping[str, Distribution] | None" = None) -> None:
        self._priors: dict[str, _Prior] = {}
        if isinstance(given, UserPriors):
            self._priors = given._priors
        elif given is not None:
            for site in _sites(given):
                with located(f"priors[{site!r}]"):
                    self._priors[site] = _accept(given[site])

    def __getitem__(self, site: str) -> "Distribution":
        return self._usable(site)[0]

    def __contains__(self, site: object) -> bool:
        return site in self._priors

    def __iter__(self) -> Iterator[str]:
        return iter(self._priors)

    def __len__(self) -> int:
        return len(self._priors)

    def __eq__(self, other: object) -> bool:
        return self._priors == other._priors if isinstance(other, UserPriors) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self._priors.items()))

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{site!r}: {prior}" for site, prior in self._priors.items()) + "}"

    def link(self, site: str) -> Link:
        """The map from a standard normal coordinate to this site's prior."""
        return self._usable(site)[1]

    def is_bounded(self, site: str) -> bool:
        """Whether it has a prior with two finite ends."""
        return site in self and self.link(site).high - self.link(site).low < float("inf")

    def check_sites(self, allowed: Collection[str], model_name: str) -> None:
        for site in self:
            if site not in allowed:
                raise DataError(
                    f"priors[{site!r}]: the {model_name} model has no such site; "
                    f"use one of {', '.join(map(repr, allowed))}."
                )

    def check_support(self, site: str, low: float, high: float) -> None:
        """Refuse a prior that reaches outside ``[low, high]``. Pass if there is none to check."""
        prior = self._priors.get(site)
        if prior is None or prior.usable is None:  # The latter passed before it was saved.
            return
        link = prior.usable[1]
        # A bound computed in float32 may overshoot by its rounding.
        if link.low < low - 1e-6 * abs(low) or link.high > high + 1e-6 * abs(high):
            raise DataError(
                f"priors[{site!r}]: {prior} runs from {link.low:g} to {link.high:g}, but {site} "
                f"lies between {low:g} and {high:g}; use, for example, {_suggest(low, high)}."
            )

    def to_json(self) -> dict[str, Any]:
        return {site: json.loads(prior.description) for site, prior in self._priors.items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "UserPriors":
        priors = cls()
        for site in _sites(stored):
            node = stored[site]
            try:
                usable = None
                if set(node) != {"text", "digest"}:
                    with jax().core.eval_context():
                        distribution = _rebuild(node)
                        usable = distribution, _checked_link(distribution)
                priors._priors[site] = _Prior(json.dumps(node, sort_keys=True), usable)
            except _REFUSALS as error:
                raise DataError(
                    f"priors[{site!r}]: cannot rebuild {node!r} ({error}); "
                    "load it with the versions of jirt and NumPyro that saved it."
                ) from None
        return priors

    def _usable(self, site: str) -> "tuple[Distribution, Link]":
        prior = self._priors[site]
        if prior.usable is None:
            raise DataError(
                f"priors[{site!r}]: only the text of {prior} could be saved; "
                "pass the prior again, in a new model's priors=."
            )
        return prior.usable


def _sites(given: object) -> list[str]:
    if not isinstance(given, Mapping):
        raise DataError(
            f"priors={given!r} must map site names to distributions; "
            f"write priors={{'ability': {_EXAMPLE}}}."
        )
    for site in given:
        if not isinstance(site, str):
            raise DataError(f"priors has the key {site!r}; use a site's name, such as 'ability'.")
    return sorted(given)


def _suggest(low: float, high: float) -> str:
    if (low, high) == (0, 1):
        return "Beta(2, 8)"
    if (low, high) == (0, math.inf):
        return "LogNormal(0, 1) or HalfNormal(1)"
    if math.isfinite(high - low):
        return f"Uniform({low:g}, {high:g})"
    bound = f"low={low:g}" if math.isfinite(low) else f"high={high:g}"
    return f"TruncatedNormal(0, 1, {bound})"


def _accept(given: Any) -> _Prior:
    from numpyro.distributions import Distribution

    if not isinstance(given, Distribution):
        raise DataError(f"{given!r} is not a NumPyro distribution; pass one such as {_EXAMPLE}.")
    with jax().core.eval_context():
        text = _plain_text(given)
        with located(text):
            link = _checked_link(given)
        with suppress(*_REFUSALS):
            node = _describe(given)
            rebuilt = _rebuild(node)
            if _same_density(given, rebuilt, link):
                return _Prior(json.dumps(node, sort_keys=True), (rebuilt, link))
    # Two priors may read alike and yet differ, and must not share compiled code.
    digest = hashlib.sha256(np.append(link.table, [link.low, link.high]).tobytes()).hexdigest()
    return _Prior(json.dumps({"digest": digest[:16], "text": text}), (given, link))


def _checked_link(given: "Distribution") -> Link:
    """Building the link integrates the density, which exposes any improper one."""
    from numpyro import distributions as dist

    if given.shape():
        raise DataError(f"its shape is {given.shape()}; give each parameter as one number.")
    if isinstance(given, dist.Delta):
        raise DataError("it has no spread; use a narrow continuous distribution.")
    try:
        given.validate_args()
        if type(given) is dist.TransformedDistribution:
            _check_declared_support(given)
        return Link(given)
    except DataError:
        raise
    except _REFUSALS as error:
        raise DataError(f"NumPyro cannot use it ({error!r}); check its parameters.") from None


def _check_declared_support(given: "Distribution") -> None:
    """NumPyro takes the support from the last transform, whatever came before it."""
    ends = jax().numpy.array(bounds(given.base_dist.support))
    for transform in given.transforms:
        ends = transform(ends)
    (low, high), declared = np.sort(ends), bounds(given.support)
    if low < high and not np.allclose([low, high], declared, atol=1e-6):
        raise DataError(
            f"it runs from {low:g} to {high:g}, but declares {declared[0]:g} to {declared[1]:g}; "
            "tell the last transform its domain, as in "
            "AffineTransform(0, 0.5, domain=constraints.unit_interval)."
        )


def _same_density(given: "Distribution", rebuilt: "Distribution", link: Link) -> bool:
    with jax().enable_x64(True):
        at = np.asarray(jax().jit(link)(np.linspace(-2.5, 2.5, 11)))
    return np.allclose(log_density(given)(at), log_density(rebuilt)(at), rtol=1e-4, atol=1e-4)


def _numpyro_class(name: str) -> type:
    from numpyro import distributions as dist

    found = getattr(dist, name, None) or getattr(dist.transforms, name, None)
    if not inspect.isclass(found) or not issubclass(
        found, (dist.Distribution, dist.transforms.Transform)
    ):
        raise LookupError(f"NumPyro has no distribution or transform {name!r}")
    return found


def _arguments(kind: type) -> list[str]:
    return [name for name in inspect.signature(kind).parameters if name != "validate_args"]


def _describe(value: Any) -> Any:
    """A distribution as the arguments that would build it again."""
    from numpyro import distributions as dist

    if isinstance(value, list | tuple):
        return [_describe(part) for part in value]
    if isinstance(value, dist.constraints.Constraint):
        return {"between": _describe(bounds(value))}
    if isinstance(value, dist.Distribution | dist.transforms.Transform):
        name = type(value).__name__
        if name == "_InverseTransform":
            return {"inverse": _describe(value.inv)}
        if _numpyro_class(name) is not type(value):
            raise LookupError(name)
        arguments = {
            key: getattr(value, "base_dist" if key == "base_distribution" else key)
            for key in _arguments(type(value))
        }
        return {"class": name, "arguments": [[k, _describe(v)] for k, v in arguments.items()]}
    array = np.asarray(value)
    if array.ndim:
        return _describe(list(array))
    number = float(str(array)) + 0.0  # By way of text, a float32 0.1 is 0.1; and -0 is 0.
    return number if math.isfinite(number) else str(number)


def _rebuild(node: Any) -> Any:
    from numpyro.distributions import constraints

    if isinstance(node, list):
        parts = [_rebuild(part) for part in node]
        return np.array(parts) if all(isinstance(part, float) for part in parts) else parts
    if not isinstance(node, Mapping):
        return float(node)
    if "inverse" in node:
        return _rebuild(node["inverse"]).inv
    if "between" in node:
        low, high = map(float, node["between"])
        if math.isinf(high):
            return constraints.real if math.isinf(low) else constraints.greater_than(low)
        return constraints.less_than(high) if math.isinf(low) else constraints.interval(low, high)
    return _numpyro_class(node["class"])(**{key: _rebuild(part) for key, part in node["arguments"]})


def _text(node: Any) -> str:
    if isinstance(node, list):
        return f"[{', '.join(map(_text, node))}]"
    if not isinstance(node, dict):
        return f"{float(node):g}"
    if "class" in node:
        arguments = ", ".join(f"{key}={_text(part)}" for key, part in node["arguments"])
        return f"{node['class']}({arguments})"
    if "inverse" in node:
        return f"{_text(node['inverse'])}.inv"
    return _text(node["between"]) if "between" in node else str(node["text"])


def _plain_text(given: "Distribution") -> str:
    """Any distribution's name and what can be read of its parameters, with no memory address."""
    if not given.shape():
        with suppress(*_REFUSALS):
            return _text(_describe(given))
    arguments = []
    for key in () if given.shape() else given.arg_constraints:
        with suppress(*_REFUSALS):
            arguments.append(f"{key}={_text(_describe(getattr(given, key)))}")
    return f"{type(given).__name__}({', '.join(arguments) or '...'})"
