"""The steps of `fix` that join the model's plans to the user's sources."""
