"""What a person sees in a browser: the demo and the evidence page."""
