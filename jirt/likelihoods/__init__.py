"""The distribution of a score given its linear predictor, one file each."""
