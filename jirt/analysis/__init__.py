"""Questions asked of a posterior, one a file."""
