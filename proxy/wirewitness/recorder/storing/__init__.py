"""The one recording path, which both routes feed: from a request's Tap into the capture."""
