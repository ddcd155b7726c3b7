"""Rank subjects on several metrics, and on several benchmarks of different kinds.

Usage: python examples/lego.py [results.csv]

A file gets whichever model suits its scores. Without one, the data are simulated.
"""

import sys

import jirt


def describe(data, model=None):
    post = jirt.fit(data, model)
    print(data, post, "", jirt.rank(post), sep="\n")
    for role in ("metric", "benchmark"):
        if role in post.draws.dims:
            name = post.draws[role].values[0]
            print(f"\nOn {name} alone:", jirt.rank(post, **{role: name}).table.head(3), sep="\n")
            print("", jirt.correlation(post), "", sep="\n")


if sys.argv[1:]:
    describe(jirt.read(sys.argv[1:]))
else:
    print("Simulated data")
    describe(jirt.simulate("lego-mm", subjects=16, items=60)[0])
    kinds = ["binary", "continuous", "binary"]
    describe(jirt.simulate("lego-mb", subjects=30, items=180, benchmarks=kinds)[0])
