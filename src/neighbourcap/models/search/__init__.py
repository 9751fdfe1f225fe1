"""What `generate` adds to transformers' search. Each guide is one file, and `search.py` lists them."""
