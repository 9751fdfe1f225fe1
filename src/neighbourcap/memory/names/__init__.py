"""Taught names: how they are stored, and how their things are recognised."""
