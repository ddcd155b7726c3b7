"""The results of fitting: point estimates, posteriors and their storage."""
