"""Point estimates: the penalised joint mode of subjects and items."""
