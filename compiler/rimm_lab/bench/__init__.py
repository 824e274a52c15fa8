"""The benchmark of what Bins cost."""
