"""Finding replies in files that no reader knows."""

from wirewitness.auditor.searching.haystack import Haystack
from wirewitness.auditor.searching.search import Search, take

__all__ = ["Haystack", "Search", "take"]
