"""Several dimensions: their time beside L-BFGS-B's for one, and held-out loss with "auto"."""

import warnings

from common import held_out_loss, in_fresh_process, machine, row, table, timed, yardstick

import jirt
from jirt.models import TwoPL


def eight_dimensions(method):
    """Cold and warm seconds, and the held-out loss."""
    warnings.simplefilter("ignore", jirt.FitWarning)
    frame = yardstick().load("metabench")
    train, hidden = yardstick().hold_out(frame)
    data = jirt.Responses.from_wide(train)
    _, cold = timed(lambda: method(data, TwoPL(dims=8)))
    result, warm = timed(lambda: method(data, TwoPL(dims=8)))
    return cold, warm, held_out_loss(result, frame, hidden)


def times():
    scores, _ = yardstick().simulate()
    _, baseline = timed(lambda: yardstick().lbfgsb(scores))
    table("Run | Cold, s | Warm, s | Cold, share of L-BFGS-B's | Held-out log loss")
    row("`lbfgsb`, one dimension, standard matrix", f"{baseline:.1f}", "", "", "")
    for method in (jirt.estimate, jirt.fit):
        cold, warm, loss = in_fresh_process(eight_dimensions, method)
        figures = f"{cold:.1f}", f"{warm:.1f}", f"{cold / baseline:.2f}", f"{loss:.4f}"
        row(f"`{method.__name__}`, eight dimensions, metabench", *figures)


def losses():
    standard = yardstick()
    table("Set | Dimensions | Log loss | Cold, s | Warnings")
    for name in standard.BINARY_SETS:
        frame = standard.load(name)
        train, hidden = standard.hold_out(frame)
        data = jirt.Responses.from_wide(train)
        post, seconds = timed(lambda data=data: jirt.fit(data, TwoPL(dims="auto")))
        loss, warned = held_out_loss(post, frame, hidden), len(post.diagnostics["warnings"])
        row(name, post.model.dims, f"{loss:.4f}", f"{seconds:.0f}", warned)


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"20% of cells hidden, on {machine()}")
    times()
    losses()
