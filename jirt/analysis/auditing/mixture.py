"""Learn from all the items how sound ones behave, and how many are faulty in each topic."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

_USUAL, _USUAL_SD = logit(0.02), 0.5  # the prior of the typical log-odds of a fault
_ODDS = np.linspace(logit(0.0005), logit(0.4), 24)
_SCEPTIC = 0.1  # the most faults that a sceptic expects of any topic
_STEPS, _MOST_TOPICS, _FEWEST_A_TOPIC = 30, 300, 10


def topics(items: pd.DataFrame) -> np.ndarray:
    """Faults cluster: by topic, by ids alike but for a number, or by benchmark."""
    stems = items.index.str.replace(r"\d+$", "", regex=True)
    for labels in (items.get("topic"), stems, items.get("benchmark")):
        if labels is not None:
            codes, names = pd.factorize(labels, use_na_sentinel=False)
            if 1 < len(names) <= min(_MOST_TOPICS, len(items) / _FEWEST_A_TOPIC):
                return codes
    return np.zeros(len(items), int)


def mixture(
    sound: np.ndarray, others: list[np.ndarray], ease: np.ndarray, topic: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each item's probability of a fault; the same for a sceptic; and the likeliest fault.

    The log likelihoods are items by the nodes of a grid, whose weights are found by EM. Each topic
    tilts them along `ease`, so that a hard topic is not taken for a faulty one.
    """
    order = np.argsort(topic, kind="stable")
    peak = np.max([x.max(1) for x in (sound, *others)], 0)[:, None]
    # The floor keeps the products clear of subnormal numbers, which are slow.
    sound, *others = (
        np.exp(np.maximum(x - peak, -50)[order], dtype=np.float32) for x in (sound, *others)
    )
    faulty, topic, sizes = np.sum(others, 0), topic[order], np.bincount(topic)
    starts = np.cumsum(sizes) - sizes
    spans = [slice(a, a + b) for a, b in zip(starts, sizes, strict=True)]

    def marginal(likelihood: np.ndarray) -> np.ndarray:
        return np.concatenate([likelihood[x] @ w for x, w in zip(spans, weights, strict=True)])

    common, tilt, centre, spread = np.zeros(len(ease)), np.zeros(len(sizes)), _USUAL, 1.0
    for _ in range(_STEPS):
        weights = softmax(common[None] + np.outer(tilt, ease), 1).astype(np.float32)
        good, bad = marginal(sound).astype(float), marginal(faulty).astype(float)
        either = np.outer(bad, expit(_ODDS)) + np.outer(good, expit(-_ODDS))
        prior = -(((_ODDS - centre) / spread) ** 2) / 2
        belief = softmax(np.add.reduceat(np.log(either), starts) + prior[None], 1)
        chance = bad * ((belief[topic] / either) @ expit(_ODDS))
        precision = len(sizes) / spread**2 + _USUAL_SD**-2
        centre = ((belief @ _ODDS).sum() / spread**2 + _USUAL / _USUAL_SD**2) / precision
        spread = np.sqrt(((belief @ (_ODDS - centre) ** 2).sum() + 4) / (len(sizes) + 4))

        a, b = ((1 - chance) / good).astype("f4"), (chance / bad).astype("f4")
        mass = weights * np.array([a[x] @ sound[x] + b[x] @ faulty[x] for x in spans])
        mean = weights @ ease
        step = (mass @ ease - sizes * mean - tilt / 9) / (sizes * (weights @ ease**2 - mean**2) + 1)
        tilt += step.clip(-1, 1)
        expected = sizes @ softmax(common[None] + np.outer(tilt, ease), 1)
        common += np.log((mass.sum(0) + 5 / len(ease)) / expected)
    back = np.argsort(order)
    sceptical = np.minimum(chance, _SCEPTIC * bad / (_SCEPTIC * bad + (1 - _SCEPTIC) * good))
    return chance[back], sceptical[back], np.argmax([marginal(x) for x in others], 0)[back]
