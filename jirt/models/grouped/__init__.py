"""Models whose scores come in groups or layers: the LEGO family and the graded model."""
