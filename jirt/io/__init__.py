"""Readers: one file a format, and the detection that picks among them."""
