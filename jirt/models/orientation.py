"""Turn several dimensions to fixed axes, of which the first is general ability."""

import numpy as np

from jirt.arrays import Float
from jirt.support.errors import DataError


def check_dims(dims: int, subjects: int, items: int, otherwise: str = "") -> None:
    """Refuse more axes than the table has."""
    if dims > (most := max(1, min(subjects - 1, items))):
        raise DataError(
            f"dims={dims} is too many for {subjects:,} subjects by {items:,} items; "
            f"use at most {most:,}{otherwise}."
        )


def _nearest_rotation(overlap: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(overlap)
    return left @ right


def orienting_maps(
    traits: Float[np.ndarray, "draw subject dim"],
    slopes: Float[np.ndarray, "draw item dim"],
    intercept: Float[np.ndarray, "draw item"] | None,
) -> Float[np.ndarray, "draw dim dim"]:
    """The map of each draw's centred traits to uncorrelated ones with SD 1.

    The first new trait is the direction in which the expected score over all items rises, among
    normally spread subjects. The others are the principal axes of what
    remains, largest first, each with its long tail upwards. Draws are matched to their common
    mean, since two axes of nearly equal size would swap places from one draw to the next.
    Without an `intercept`, scores are linear in the traits.
    """
    _, subjects, dims = traits.shape
    sizes, axes = np.linalg.eigh((traits.mT @ traits).astype(float) / subjects)
    # A point estimate may leave a dimension unused, and so without any spread.
    spread = np.sqrt(np.maximum(sizes, 1e-10 * sizes[:, -1:] + 1e-12))[:, None]
    whiten, colour = axes / spread, axes * spread

    rise = np.ones(slopes.shape[:2])
    if intercept is not None:
        # An item's mean rate of rise, with the logistic curve taken for a normal one of SD 1.7.
        variance = np.square(slopes @ colour.astype(slopes.dtype)).sum(-1) + 1.7**2
        rise = np.exp(-(intercept**2) / (2 * variance)) / np.sqrt(variance) + 1e-20
    general = rise[:, None] @ slopes @ colour
    basis = np.linalg.svd(general)[2].mT
    basis[..., :1] *= np.where(general @ basis[..., :1] < 0, -1, 1)
    further = traits @ (whiten @ basis[..., 1:]).astype(traits.dtype)
    reference = further[0]
    for _ in range(3):
        turn = _nearest_rotation(further.mT @ reference)
        reference = (further @ turn).mean(0)

    back = colour @ basis[..., 1:] @ turn
    principal = np.linalg.eigh((back.mT @ (slopes.mT @ slopes) @ back).mean(0))[1][:, ::-1]
    principal *= np.where(((reference @ principal) ** 3).sum(0) < 0, -1, 1)
    basis[..., 1:] = basis[..., 1:] @ turn @ principal
    return (whiten @ basis).mT.reshape(-1, dims, dims)
