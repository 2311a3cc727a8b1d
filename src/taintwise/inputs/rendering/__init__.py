"""Helm charts and Kustomize folders, rendered by the user's own programs, with findings traced back to the source."""
