"""Bradley-Terry against scikit-learn, the paper's loss against Adam, and memory for rewards."""

import warnings

import jax
import numpy as np
import optax
from common import in_fresh_process, machine, peak_gigabytes, row, table, timed
from scipy import sparse

import jirt
from jirt.data.sources import sources_of
from jirt.inference.pairwise import paper
from jirt.models import DualEval


def million_votes():
    from sklearn.linear_model import LogisticRegression

    votes, _ = jirt.simulate("bradley-terry", subjects=200, votes=1_000_000)
    frame = votes.to_frame().query("winner != 'tie'")  # which the regression cannot take
    pairs = np.ravel([votes.subjects.get_indexer(frame[x]) for x in ("model_a", "model_b")], "F")
    rows = np.arange(len(frame)).repeat(2)
    design = sparse.csr_matrix((np.tile([1.0, -1.0], len(frame)), (rows, pairs)))
    won = frame["target"].to_numpy()
    post, cold = timed(lambda: jirt.fit(votes))
    ours, theirs = [], []
    for _ in range(5):
        ours.append(timed(lambda: jirt.fit(votes))[1])
        peer, seconds = timed(lambda: LogisticRegression().fit(design, won))
        theirs.append(seconds)
    alike = np.corrcoef(peer.coef_[0], post.summary()["mean"])[0, 1]
    table("jirt, cold | warm | scikit-learn | Ratio | Correlation")
    times = cold, np.median(ours), np.median(theirs)
    row(*(f"{x:.2f} s" for x in times), f"{times[2] / times[1]:.1f}", f"{alike:.4f}")


def against_adam():
    """The paper's 2,000 steps at 0.02, from zero, compiled as one loop."""
    data, _ = jirt.simulate("dualeval", subjects=18, items=2000, prompts=1000)
    sources, adam = sources_of(data), optax.adam(0.02)
    problem = paper.make_problem(DualEval(), sources)

    @jax.jit
    def by_adam(problem, point):
        def step(_, state):
            gradient = jax.grad(lambda x: paper.loss(problem, x).sum())(state[0])
            update, moments = adam.update(gradient, state[1])
            return optax.apply_updates(state[0], update), moments

        return paper.loss(problem, jax.lax.fori_loop(0, 2000, step, (point, adam.init(point)))[0])

    table("Solver | Loss | Cold | Warm")
    solvers = {
        "estimate": lambda: jirt.estimate(data).loss[-1],
        "Adam": lambda: float(by_adam(problem, paper.origin(sources)).sum()),
    }
    for name, solve in solvers.items():
        (loss, cold), warm = timed(solve), timed(solve)[1]
        row(name, f"{loss:.5f}", f"{cold:.1f} s", f"{warm:.1f} s")


def peak(subjects):
    warnings.simplefilter("ignore", jirt.FitWarning)
    (_, rewards), _ = jirt.simulate("dualeval", subjects=subjects, items=1, prompts=1000)
    _, seconds = timed(lambda: (jirt.estimate(rewards, max_sweeps=3), jirt.fit(rewards)))
    return len(rewards), peak_gigabytes(), seconds


if __name__ == "__main__":
    print(machine())
    million_votes()
    against_adam()
    table("Subjects, on 1,000 prompts | Pairs | Peak memory | Seconds")
    for count in (50, 200, 800):
        pairs, gigabytes, seconds = in_fresh_process(peak, count)
        row(count, f"{pairs:,}", f"{gigabytes:.2f} GB", round(seconds))
