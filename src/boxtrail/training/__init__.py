"""Datasets, training, the shoe study and the demo."""
