"""Downloads through the machine's own package sources, into the cache."""
