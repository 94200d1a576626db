"""Defaults of suggestions and samples, in a module that the command line's help can import without torch."""

SUGGESTION_COUNT = 20
SUGGESTION_STRATEGY = "uncertain-clusters"
SAMPLE_COUNT = 300
SAMPLE_BUFFER = 2
