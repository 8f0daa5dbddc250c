"""One module per agent. Each has an `AGENT`, which the registry picks up."""
