"""Reading and writing tracks and labels."""
