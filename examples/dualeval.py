"""One ranking from right and wrong answers and from arena votes, with where they disagree.

python examples/dualeval.py [RESULTS [VOTES]]
"""

import sys

import jirt

if len(sys.argv) > 1:
    sources = [jirt.read(path) for path in sys.argv[1:]]
else:
    sources, _ = jirt.simulate("dualeval", subjects=30, items=100, missing=0.1)
    print("Simulated answers and rewards.")

post = jirt.fit(sources, "dualeval")
print(post, jirt.rank(post), sep="\n\n")
if len(post.draws.get("source", ())) > 1:
    print(f"\n{jirt.agreement(post)}")
print(f"\nThe most informative items:\n{jirt.information(post).table.nlargest(5, 'information')}")
print(f"\nThe largest surprises:\n{jirt.residuals(post).table.head()}")
