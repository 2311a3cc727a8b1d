"""The connection to an API server. It moves bytes and knows nothing of the model: callers decode with msgspec.

Only `resources` and `errors` are cheap to import.
"""
