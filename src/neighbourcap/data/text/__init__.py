"""Captions without photos: reading them, and giving them keys like a photo's."""
