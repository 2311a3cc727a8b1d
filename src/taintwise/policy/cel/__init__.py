"""`restrict` and `inject` in CEL, for an API server to enforce by itself. tests/admission holds it to the webhook."""
