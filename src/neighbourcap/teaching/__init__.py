"""Edits to a memory: photos, captions and names. No weight changes."""
