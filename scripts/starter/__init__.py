"""The steps of scripts/make_starter.py."""
