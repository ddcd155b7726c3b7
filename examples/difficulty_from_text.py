"""Predict how hard new questions are from their text, before any model has run them.

A fifth of the questions are hidden, and predicted from a sentence embedding and the text's length.
It needs `pip install sentence-transformers`, which downloads the embedding model by its name.
Without files, the questions are arithmetic, and the answers to them are simulated.

Usage: python examples/difficulty_from_text.py [results.csv questions.csv]

questions.csv has the columns `item` and `text`.
"""

import sys

import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer

import jirt
from jirt.models import TwoPL

rng = np.random.default_rng(0)
if sys.argv[1:]:
    data = jirt.read(sys.argv[1], items=sys.argv[2])
else:
    kinds = {"Add {} to {}.": -2, "Multiply {} by {}.": 0, "Find the remainder of {}! mod {}.": 2}
    chosen = rng.choice(list(kinds), 300)
    hardness = np.array([kinds[x] for x in chosen]) + rng.normal(0, 0.7, 300)
    right = rng.logistic(size=(30, 300)) < rng.normal(size=(30, 1)) - hardness[None]
    data = jirt.Responses.from_array(right)
    texts = [x.format(*rng.integers(2, 9999, 2)) for x in chosen]
    data = data.annotate(items=pd.DataFrame({"text": texts}, data.items))

texts = data.item_metadata["text"]
vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(list(texts))
about = pd.DataFrame({"embedding": list(vectors), "length": texts.str.len()})

new = data.items[rng.random(len(data.items)) < 0.2]
known = data.select(items=data.items.difference(new)).annotate(items=about, add_new=True)
post = jirt.fit(known, TwoPL(item_covariates=["embedding", "log(length)"]))

shares = {"predicted": post.predict(items=new).mean(), "actual": data.to_wide()[new].mean()}
found = post.summary("difficulty").loc[new, ["median", "lower", "upper"]].assign(**shares)
print(post.summary("item_variance_explained").round(2), found.head(10).round(2), sep="\n\n")
agreement = found["predicted"].corr(found["actual"])
print(f"\nOn {len(new)} hidden questions, the correlation of the share right is {agreement:.2f}.")
