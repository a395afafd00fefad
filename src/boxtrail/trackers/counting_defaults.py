"""Apart from the rest of counting, so that `boxtrail --help` does not wait for NumPy."""

ANCHOR = "bottom"
MARGIN = 0.15  # how far past a line a crossing must go, as a share of the box's shorter side
