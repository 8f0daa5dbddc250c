"""The whole story, offline: two small agents, the real proxy, and a scripted model."""
