"""The ways to measure how far apart two retrieval keys are."""

METRICS = ("cosine", "l2", "csls")
