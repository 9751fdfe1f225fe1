"""A photo's regions in, what the memory knows about it out."""
