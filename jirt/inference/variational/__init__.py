"""The centre of the posterior: a Gaussian for each subject and item, under learnt priors."""
