"""Errors, argument checks, safe text, atomic files and progress, for every other layer."""
