"""Pack archives, the lock file, and both ends of a signed registry of static files."""
