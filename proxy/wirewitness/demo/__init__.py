"""The whole story, offline: three small agents, the real proxy, and a scripted model."""
