"""The model of the control plane: validation, admission, filters, eviction timers and node lifecycle."""
