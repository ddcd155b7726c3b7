"""Calibrate a benchmark without its strongest subject, then score that one on a few items.

python examples/few_items.py [RESULTS]
"""

import sys
import warnings

import jirt

if len(sys.argv) > 1:
    data = jirt.read(sys.argv[1])
else:
    data, _ = jirt.simulate("2pl", subjects=30, items=100)
    print("Simulated data.")

full_scores = data.to_wide().mean(axis=1)
name, size = full_scores.idxmax(), min(50, data.shape[1] // 3)
post = jirt.fit(data.select(subjects=data.subjects.drop(name)))
new = data.select(subjects=[name])
warnings.simplefilter("ignore", jirt.FitWarning)  # Each result below prints its own.

subset = jirt.select(post, size=size)
print(subset, jirt.score(post, new.select(items=subset.items), subset=subset), sep="\n\n")
print(f"\nAdaptively:\n{jirt.AdaptiveTest(post, budget=size).replay(new)}")
print(f"\nOn all its items, {name} scores {full_scores[name]:.3f}.")
