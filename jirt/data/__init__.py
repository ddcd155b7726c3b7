"""Response data and its validation. No JAX here."""
