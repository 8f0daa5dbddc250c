"""To probe a gateway, we play both its client and its provider."""
