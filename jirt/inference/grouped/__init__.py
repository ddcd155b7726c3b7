"""The engines of the LEGO family and the graded model."""
