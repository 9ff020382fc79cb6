"""The measuring process's part in a diagnosis: it varies a provider, and captures what that launches."""
