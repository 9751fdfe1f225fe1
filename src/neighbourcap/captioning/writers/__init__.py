"""A writer turns readings into drafts. Each kind is one file here."""
