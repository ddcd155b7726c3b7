"""Add a covariate to the 2PL, sample the extended program, and rank the subjects without it.

Here each subject has seen some items in its training data, which raises its log-odds on them. The
exposures are simulated, and so are the responses unless a file is given.

Usage: python examples/covariate.py [results.csv]
"""

import sys

import jax
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value

import jirt

rng = np.random.default_rng(0)
data = jirt.read(sys.argv[1:]) if sys.argv[1:] else jirt.simulate(subjects=30, items=100)[0]
scores = data.to_wide()
exposed = rng.random(data.shape) < rng.uniform(0, 0.4, (len(data.subjects), 1))
remembered = exposed & (rng.random(data.shape) < 0.5) & scores.notna()
data = jirt.Responses.from_wide(scores.mask(remembered, 1.0))


def exposure():
    return numpyro.sample("exposure_effect", dist.Normal(0, 2)) * exposed


# Few subjects say little about how far slopes vary, and plain NUTS would learn that slowly.
model = jirt.models.TwoPL(priors={"discrimination": dist.LogNormal(0, 0.5)})
program = jirt.numpyro_model(data, model, offset=exposure)
start = init_to_value(values=jirt.estimate(data, model).init_values())
mcmc = MCMC(
    NUTS(program, init_strategy=start),
    num_warmup=500,
    num_samples=2500,
    num_chains=2,
    chain_method="sequential",
    progress_bar=sys.stderr.isatty(),
)
mcmc.run(jax.random.key(0))

post = jirt.Posterior.from_numpyro(mcmc, data, model)
print("Simulated exposures", post.summary("exposure_effect").round(2), sep="\n")
print("\nAbility on items never seen:", jirt.rank(post), sep="\n")
