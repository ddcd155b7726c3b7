"""The engines for models of comparisons."""
