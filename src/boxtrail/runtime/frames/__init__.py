"""Pictures, and how a part of one is fitted into the detector's input."""
