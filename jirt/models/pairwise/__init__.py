"""What the models of comparisons share."""
