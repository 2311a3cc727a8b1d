"""Bytes become documents: encodings, YAML as kubectl reads it, and JSON of any size."""
