"""Facts about the ecosystem, kept as package data with their sources."""
