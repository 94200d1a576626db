"""The pixels task: a class for every pixel of a hyperspectral scene."""
