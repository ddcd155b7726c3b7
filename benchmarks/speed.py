"""Time jirt on the standard simulated matrix, beside L-BFGS-B in the same run."""

import statistics

import numpy as np
from common import in_fresh_process, machine, peak_gigabytes, timed, yardstick

import jirt

# Enough for the median to outlast a burst of work on a shared machine.
WARM_RUNS = {"estimate": 31, "cbmm": 11, "fit": 5}


def measure(name):
    """Return cold seconds, median warm seconds, peak memory, training log loss and the machine."""
    standard = yardstick()
    scores, _ = standard.simulate()
    if name == "lbfgsb":
        fitted, cold = timed(lambda: standard.lbfgsb(scores))
        warm, peak = cold, peak_gigabytes()
    else:
        data, method = jirt.Responses.from_array(scores), getattr(jirt, name)
        result, cold = timed(lambda: method(data))
        warm = statistics.median(timed(lambda: method(data))[1] for _ in range(WARM_RUNS[name]))
        peak = peak_gigabytes()
        fitted = result.predict().to_numpy()
    seen = ~np.isnan(scores)
    return cold, warm, peak, standard.log_loss(scores[seen], fitted[seen]), machine()


def main():
    yardstick()
    rows = {name: in_fresh_process(measure, name) for name in ("lbfgsb", "estimate", "cbmm", "fit")}
    baseline, *_, description = rows["lbfgsb"]
    print(f"2,000 x 10,000, 10% missing, on {description}\n")
    print("| Method | Cold, s | Warm, s | Cold speed-up | Warm speed-up | Peak, GB | Log loss |")
    print("|---|---|---|---|---|---|---|")
    for name, (cold, warm, peak, loss, _) in rows.items():
        print(
            f"| `{name}` | {cold:.2f} | {warm:.3f} | {baseline / cold:.1f} | {baseline / warm:.1f} "
            f"| {peak:.2f} | {loss:.5f} |"
        )


if __name__ == "__main__":
    main()
