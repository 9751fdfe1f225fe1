"""Attributes from an open vocabulary, as the starter has them. Neither paper has this."""
