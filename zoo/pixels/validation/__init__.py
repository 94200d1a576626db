"""Measuring the accuracy and the class areas of a stored map with a validation sample."""
