"""The shared L-BFGS, and how it says that it ended."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit

from jirt.inference.lbfgs import Evaluation, History, minimise


def evaluating(loss, gradient):
    return lambda x: Evaluation(loss(x), gradient(x), np.copy)


ROSENBROCK = evaluating(lambda x: optimize.rosen(x) + 1, optimize.rosen_der)
START = np.array([-1.2, 1.0, 0.5])


def test_it_finds_the_minimum_that_scipy_does():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 8)) * np.geomspace(0.1, 3, 8)
    outcome = rng.random(200) < expit(design.sum(1))
    logistic = evaluating(
        lambda x: (np.logaddexp(0, design @ x) - outcome * (design @ x)).sum() + x @ x / 2,
        lambda x: (expit(design @ x) - outcome) @ design + x,
    )
    for evaluate, start in ((logistic, np.zeros(8)), (ROSENBROCK, START)):
        theirs = optimize.minimize(lambda x, f=evaluate: f(x)[:2], start, jac=True, method="BFGS")
        ours = minimise(evaluate, start, 1e-12, 500)
        assert ours.status.converged and not ours.status.warnings()
        np.testing.assert_allclose(ours.position, theirs.x, atol=1e-3)
        assert ours.status.iterations < 3 * theirs.nfev


@pytest.mark.parametrize("tol", [1e-3, 1e-8])
@pytest.mark.parametrize(
    ("loss", "gradient", "reason"),
    [
        (lambda x: np.nan, lambda x: x, "not finite"),
        (lambda x: 1.0, lambda x: np.inf * x, "not finite"),
        (lambda x: x @ x, lambda x: -2 * x, "line search"),
        (lambda x: x @ x if x[0] == 3 else np.nan, lambda x: 2 * x, "line search"),
        # Ever shorter steps creep up to a wall, and gain ever less.
        (lambda x: x @ x if x[0] > 2.1 else np.nan, lambda x: 2 * x, "line search"),
        (lambda x: x @ x, lambda x: 2 * x if x[0] > 2.1 else np.nan * x, "line search"),
    ],
)
def test_a_failed_search_is_not_converged(loss, gradient, reason, tol):
    found = minimise(evaluating(loss, gradient), np.array([3.0, 3.0]), tol, 500)
    assert found.status.reason == reason and not found.status.converged
    assert len(found.status.warnings()) == 1
    assert np.isfinite(found.position).all()


def test_it_stops_at_its_limits_and_resumes_from_its_history():
    assert minimise(ROSENBROCK, START, 1e-12, 5).status == ("limit", 5)
    near = minimise(ROSENBROCK, START, 1e-12, 500, longest_step=0.1, radius=0.5)
    assert near.status.reason == "limit" and 0.5 < np.abs(near.position - START).max() <= 0.6
    history, position = History(maxlen=10), START
    for _ in range(40):
        position, _, status = minimise(ROSENBROCK, position, 0, 8, history=history, step_tol=1e-6)
    assert status.converged
    np.testing.assert_allclose(position, 1, atol=1e-4)


def test_gradients_judge_a_gain_that_rounding_hides():
    noisy = evaluating(lambda x: x @ x / 4 + 0.05 * (x[0] != 0.3), lambda x: x / 2)
    start = np.array([0.3, 0.1])
    assert not minimise(noisy, start, 0, 50, step_tol=1e-4).status.converged
    found = minimise(noisy, start, 0, 50, step_tol=1e-4, rounding=0.5)
    assert found.status.converged and np.abs(found.position).max() < 1e-4
