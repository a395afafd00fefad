"""Frames from webcams and network streams."""
