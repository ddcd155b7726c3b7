"""What is wrong with a benchmark's items, and with the runs on it."""
