"""Linux's files, from a package or a boot image down to a Target."""
