"""Rank the subjects in a results file, or on a simulated leaderboard, and compare the top two.

Usage: python examples/rank_models.py [results.csv]
"""

import sys

import jirt

if len(sys.argv) > 1:
    data = jirt.read(sys.argv[1:])
else:
    data, _ = jirt.simulate("2pl", subjects=30, items=100)
    print("Simulated data")

post = jirt.fit(data)
ranking = jirt.rank(post)
print(data, ranking, sep="\n\n")

first, second = ranking.table.index[:2]
print("\nThe leader less the runner-up:", ranking.difference(first, second).round(3).to_dict())
print("\nThe items that agree least with the rest:")
print(post.summary("discrimination").nsmallest(5, "mean").round(2))
