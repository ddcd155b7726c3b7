"""Train PSN-IRT on a results file or on simulated data, and compare its two posteriors.

Usage: python examples/laplace_psn.py [results.csv]
"""

import sys

import jirt
from jirt.models import PSN

if len(sys.argv) > 1:
    data = jirt.read(sys.argv[1:])
else:
    data, _ = jirt.simulate("2pl", subjects=30, items=100)
    print("Simulated data")

scoped, joint = (jirt.fit(data, PSN(posterior=kind)) for kind in ("scoped", "joint"))
print(jirt.rank(scoped), end="\n\n")
for post in (scoped, joint):
    error = post.diagnostics["calibration_error"]
    text = "too few cells to tell" if error is None else f"{error:.3f}"
    print(f"Expected calibration error, {post.model.posterior}: {text}")

print("\nThe items that are easiest to guess:")
print(joint.summary("guessing").nlargest(5, "mean").round(2))
