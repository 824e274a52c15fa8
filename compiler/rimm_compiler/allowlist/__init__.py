"""Signed lists of the files that a machine may run, with a digest of each page of their code."""
