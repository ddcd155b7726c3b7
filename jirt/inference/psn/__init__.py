"""The training of PSN, and the posterior of its last layers."""
