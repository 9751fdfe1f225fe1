"""Decoding images, their metadata, the backbone and the feature cache."""
