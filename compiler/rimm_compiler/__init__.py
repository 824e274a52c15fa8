"""Targets, lowering, Bundles, and plugin and firmware generation."""
