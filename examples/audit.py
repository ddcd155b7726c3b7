"""Audit a benchmark: wrong keys, leaks, group differences, relatives, and what goes with ability.

python examples/audit.py [RESULTS [MODELS GROUP]]

MODELS is a table of metadata with a row a subject, and GROUP one of its columns.
"""

import sys

import numpy as np
import pandas as pd

import jirt

if len(sys.argv) > 1:
    data = jirt.read(sys.argv[1], subjects=sys.argv[2] if len(sys.argv) > 2 else None)
    group = sys.argv[3] if len(sys.argv) > 3 else None
else:
    data, truth = jirt.simulate("2pl", subjects=30, items=100)
    scores, ability, rng = data.to_wide(), truth["ability"].to_series(), np.random.default_rng(1)
    wrong, leaky = truth["discrimination"].to_series().idxmax(), ability.idxmin()
    scores[wrong] = 1 - scores[wrong]
    scores.loc[leaky, rng.random(100) < 0.5] = 1
    about = {"open": rng.random(30) < 0.5, "log size": ability + rng.normal(size=30)}
    data, group = jirt.Responses.from_wide(scores).annotate(subjects=pd.DataFrame(about)), "open"
    print(f"Simulated data: {wrong} has a wrong key, and {leaky} has seen half the answers.")

post = jirt.fit(data)
for question in (jirt.audit, jirt.anomalies, jirt.lineage, jirt.explain):
    print(f"\n{question(post)}")
if group is not None:
    print(f"\n{jirt.dif(post, group)}")
