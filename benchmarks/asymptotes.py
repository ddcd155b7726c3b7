"""The 4PL beside the 2PL on hidden cells: of public data, and of data simulated with asymptotes."""

import warnings

from common import held_out_loss, machine, row, table, timed, yardstick

import jirt


def main():
    standard = yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"20% of cells hidden, on {machine()}")
    table("Set | Model | Log loss | Calibration error | Guessing | Ceiling | Cold, s | Warm, s")
    simulated, _ = jirt.simulate("4pl", subjects=300, items=500, guessing=0.25, ceiling=0.9)
    frames = {"simulated": simulated.to_wide()}
    for name, frame in (frames | {x: standard.load(x) for x in ("math500", "psn")}).items():
        train, hidden = standard.hold_out(frame)
        data, test = (jirt.Responses.from_wide(x) for x in (train, frame.where(hidden)))
        for model in ("2pl", "4pl"):
            _, cold = timed(lambda data=data, model=model: jirt.fit(data, model))
            post, warm = timed(lambda data=data, model=model: jirt.fit(data, model))
            asymptotes = [
                f"{float(post.draws[x].mean()):.3f}" if x in post.draws else ""
                for x in ("guessing", "ceiling")
            ]
            loss, error = held_out_loss(post, frame, hidden), jirt.calibration(post, test).error
            figures = f"{loss:.4f}", f"{error:.3f}", *asymptotes, f"{cold:.0f}", f"{warm:.1f}"
            row(name, model, *figures)


if __name__ == "__main__":
    main()
