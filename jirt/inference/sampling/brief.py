"""For a default fit that no Gaussian serves: short chains, checked, and laid end to end."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jirt.arrays import trees
from jirt.inference.sampling.nuts import Settings
from jirt.posterior.mixing import mixing
from jirt.posterior.record import end_to_end

_FEWEST_TO_JUDGE, _FEWEST_IN_A_CHAIN = 100, 4  # draws
_THINNINGS = 1, 4  # in each attempt
_MOST_RHAT, _MOST_DIVERGENT = 1.2, 0.02


def sample_briefly(
    run: Callable[[Settings], tuple[Any, dict[str, np.ndarray]]],
    draws: int,
    chains: int,
    warmup: int,
    watched: Callable[[Any], Any],
) -> tuple[Any, list[str]]:
    """The draws, and a warning if they cannot be trusted.

    Chains that diverge, or do not mix in the `watched` part of their draws, run again for longer;
    those that diverge, with shorter steps too.
    """
    divergent, length = 0.0, max(-(-draws // chains), _FEWEST_IN_A_CHAIN)
    for thin in _THINNINGS:
        accept = 0.95 if divergent > _MOST_DIVERGENT else 0.8
        found, stats = run(Settings(chains, warmup, length, accept, thin))
        rhat = mixing({"watched": watched(found)})["watched"]["rhat"]
        # A draw is marked if any of its transitions diverged.
        divergent = 1 - (1 - stats["diverging"].mean()) ** (1 / thin)
        found = trees.map(lambda x: end_to_end(x)[:draws], found)
        is_stuck = draws >= _FEWEST_TO_JUDGE and not rhat <= _MOST_RHAT
        if not is_stuck and divergent <= max(_MOST_DIVERGENT, min(3 / draws, 0.5)):
            return found, []
    return found, [
        f"The sampler within this fit has not mixed (R-hat {rhat:.2f}, {divergent:.0%} "
        "divergent), so intervals depend on the seed; raise `draws`."
    ]
