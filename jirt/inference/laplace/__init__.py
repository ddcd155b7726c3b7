"""Gaussian draws around the variational centre."""
