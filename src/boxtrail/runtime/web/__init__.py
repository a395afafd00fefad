"""`--show`: a page with every source, metrics for Prometheus, and tracks as server-sent events."""
