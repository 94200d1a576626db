"""The images task: a label for every image of an unlabelled collection."""
