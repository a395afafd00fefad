"""The metrics themselves: boxes in, scores out. Nothing here runs a model."""
