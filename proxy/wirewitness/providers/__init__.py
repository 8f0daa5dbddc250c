"""This knows who serves a URL, where its key is kept, and what its tokens cost."""

from wirewitness.providers.prices import cost
from wirewitness.providers.table import (
    KEY_VARIABLES,
    PROVIDERS,
    KnownProvider,
    key_variables,
    of_url,
)

__all__ = ["KEY_VARIABLES", "PROVIDERS", "KnownProvider", "cost", "key_variables", "of_url"]
