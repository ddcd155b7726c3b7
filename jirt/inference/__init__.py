"""The engines: MM solvers, the structured Laplace posterior and NUTS."""
