"""Generated clips with exact ground truth."""
