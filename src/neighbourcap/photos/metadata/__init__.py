"""The captions and keywords that photos and their XMP sidecars hold."""
