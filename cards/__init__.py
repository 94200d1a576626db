"""The checkpoint format, model cards, Hub transfer, and the packaged weights."""
