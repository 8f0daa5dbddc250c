"""The proxy that records an agent's model calls. Only a running one imports mitmproxy."""

from wirewitness.recorder.children import environment
from wirewitness.recorder.proxy import Proxy, listen, put_traffic_first
from wirewitness.recorder.settings import Settings
from wirewitness.recorder.status import Diagnosis, EndedCall

__all__ = [
    "Diagnosis",
    "EndedCall",
    "Proxy",
    "Settings",
    "environment",
    "listen",
    "put_traffic_first",
]
