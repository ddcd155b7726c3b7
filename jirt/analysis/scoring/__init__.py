"""Scoring new subjects on a calibrated bank of items, and choosing the items to ask."""
