"""Gradient checks against numerical differences."""
