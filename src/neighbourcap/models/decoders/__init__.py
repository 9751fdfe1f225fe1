"""Importing a decoder's module registers it."""

from . import aoa, fc, gated, updown  # noqa: F401
