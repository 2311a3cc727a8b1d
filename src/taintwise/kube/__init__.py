"""The connection to an API server. It moves bytes and knows nothing of the model."""
