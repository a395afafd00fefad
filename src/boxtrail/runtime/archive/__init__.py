"""Many videos, one after another or on a cluster, each with results of its own."""
