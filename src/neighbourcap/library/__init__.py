"""Photos on disk: their texts, checked writes, undo, jobs and search. Read `library.py` first."""
