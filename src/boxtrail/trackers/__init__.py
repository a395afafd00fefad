"""Following boxes from frame to frame. Arrays in, arrays out."""
