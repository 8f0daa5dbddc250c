"""Captures, transcripts and experiments in the browser: served, or as one file."""

from wirewitness.viewer.one_file import standalone

__all__ = ["standalone"]
