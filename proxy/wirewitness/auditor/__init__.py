"""Verdicts: the wire against what the agent saved and what it sent back."""
