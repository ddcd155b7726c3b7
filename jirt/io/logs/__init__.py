"""Harness logs: a reader for each, which fills `Logs`, and the steps from there to responses."""
