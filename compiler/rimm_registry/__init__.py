"""Pack archives, lock files and the signed registry."""
