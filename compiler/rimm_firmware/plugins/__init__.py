"""Turns plugins into C, refuses what must not run in SMM, and gives authors their tools."""
