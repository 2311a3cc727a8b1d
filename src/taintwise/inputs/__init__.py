"""Files, API objects and policies become the model here, and source files are edited here."""
