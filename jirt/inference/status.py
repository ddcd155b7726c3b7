"""How an iteration ended, as data; and the one table that turns it into a warning."""

from typing import Literal, NamedTuple

from jirt.support.text import counted

Reason = Literal["converged", "limit", "line search", "not finite", "oscillating", "off centre"]

_TEXTS = {
    "limit": "After {steps} {what} was still moving; raise `{limit}`.",
    "line search": (
        "After {steps} no step lowered the loss, though {what} had not settled; check the scores "
        "for wild values, or enable float64 with JAX_ENABLE_X64=1."
    ),
    "not finite": (
        "After {steps} the search for {what} overflowed; check the scores for wild values, or "
        "enable float64 with JAX_ENABLE_X64=1."
    ),
    "oscillating": "After {steps} {what} kept swinging to and fro, and may be off.",
    "off centre": "After {steps} {what} settled away from the mode, so intervals may be off.",
}


class Status(NamedTuple):
    reason: Reason
    iterations: int

    @classmethod
    def of(cls, converged: object, iterations: int, finite: object = True) -> "Status":
        """For a loop that ends only by converging, by overflowing or at its limit."""
        reason: Reason = "not finite" if not finite else "converged" if converged else "limit"
        return cls(reason, int(iterations))

    @property
    def converged(self) -> bool:
        return self.reason == "converged"

    def warnings(
        self,
        what: str = "the centre of the posterior",
        step: str = "sweep",
        limit: str = "max_sweeps",
    ) -> list[str]:
        if self.converged:
            return []
        steps = counted(self.iterations, step)
        return [_TEXTS[self.reason].format(steps=steps, what=what, limit=limit)]
