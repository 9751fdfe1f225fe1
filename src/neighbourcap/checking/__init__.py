"""The check of words: how likely each word of any text is to be true of a photo."""
