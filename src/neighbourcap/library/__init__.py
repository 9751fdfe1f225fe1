"""Captioning files and folders into an output file that can be continued."""
