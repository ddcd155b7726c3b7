"""Log loss on hidden cells of seven public result matrices."""

import warnings

from common import held_out_loss, machine, timed, yardstick

import jirt


def main():
    standard = yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"20% of cells hidden, on {machine()}\n")
    print(
        "| Set | Shape | `fit` | `estimate` | `cbmm` | `fit` cold, s | `fit` warm, s | Warnings |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name in standard.BINARY_SETS:
        frame = standard.load(name)
        train, hidden = standard.hold_out(frame)
        data = jirt.Responses.from_wide(train)
        _, cold = timed(lambda data=data: jirt.fit(data))
        post, warm = timed(lambda data=data: jirt.fit(data))
        results = post, jirt.estimate(data), jirt.cbmm(data)
        losses = [held_out_loss(result, frame, hidden) for result in results]
        print(
            f"| {name} | {data.shape[0]:,} x {data.shape[1]:,} | "
            + " | ".join(f"{loss:.4f}" for loss in losses)
            + f" | {cold:.1f} | {warm:.1f} | {len(post.diagnostics['warnings'])} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
