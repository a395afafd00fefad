"""The threads of a run, the order of its frames, and its results."""
