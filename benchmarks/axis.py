"""Does ability follow the plain score on every public binary set, whatever the seed?"""

import warnings

import pandas as pd
from common import SHARED, yardstick

import jirt

FURTHER_SETS = [
    "mmlu_redux/responses.csv.gz",
    *(
        f"swebench_agents/{x}.csv.gz"
        for x in ("gso", "swebench_bash_only", "swebench_pro", "terminalbench")
    ),
    *(f"math500/lart_{x}_accuracy.csv.gz" for x in ("aime24", "aime25", "amc23", "math500")),
    *(f"openllm_v2/{x}.csv.gz" for x in ("arc_challenge", "ifeval", "math_hard", "musr")),
    *(f"metabench/{x}.csv.gz" for x in ("arc", "gsm8k", "mmlu", "truthfulqa", "winogrande")),
    *(f"classic/{x}.csv" for x in ("lsat6", "lsat7", "sat12")),
]


def main():
    paths = [*yardstick().BINARY_SETS.values(), *FURTHER_SETS]
    warnings.simplefilter("ignore", jirt.FitWarning)
    print("Spearman correlation with the mean score on the best-covered items\n")
    print("| Set | `fit`, worst of 3 seeds | `estimate` | `cbmm` | Model kept | Warnings |")
    print("|---|---|---|---|---|---|")
    for path in paths:
        data = jirt.read(SHARED / "data" / path)
        frame = data.to_wide()
        score = frame.loc[:, frame.count() >= 0.95 * frame.count().max()].mean(axis=1)
        posts = [jirt.fit(data, seed=seed, draws=200) for seed in range(3)]
        abilities = [post.summary()["mean"] for post in posts]
        abilities += [solver(data).subjects["ability"] for solver in (jirt.estimate, jirt.cbmm)]
        *fits, point, paper = pd.concat(abilities, axis=1, ignore_index=True).corrwith(
            score, method="spearman"
        )
        print(
            f"| {path} | {min(fits):.3f} | {point:.3f} | {paper:.3f} | {posts[0].model} "
            f"| {len(posts[0].diagnostics['warnings'])} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
