"""What `generate` adds to transformers: words and votes from the memory, and limits on the text."""
