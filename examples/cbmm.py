"""Run cBMM on a results file or on simulated data, and seed a posterior with it.

Usage: python examples/cbmm.py [results.csv]
"""

import sys

import jirt

if len(sys.argv) > 1:
    data = jirt.read(sys.argv[1:])
else:
    data, _ = jirt.simulate("2pl", subjects=30, items=100)
    print("Simulated data")

point = jirt.cbmm(data)
print(point)
print("Items with a slope of exactly 0:", point.items.query("discrimination == 0").index.tolist())
print(jirt.rank(jirt.fit(data, init=point)))
