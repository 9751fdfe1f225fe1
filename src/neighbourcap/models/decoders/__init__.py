"""Importing a decoder's module registers it."""

from . import aoa, fc, updown  # noqa: F401
