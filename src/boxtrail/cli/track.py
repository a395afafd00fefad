def track() -> None:
    """Track."""
