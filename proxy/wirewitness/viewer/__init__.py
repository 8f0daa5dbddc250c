"""Captures, transcripts and experiments in the browser: served, or as one file."""
