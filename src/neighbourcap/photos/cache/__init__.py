"""What is kept of each photo between runs, so that it is read only once."""
