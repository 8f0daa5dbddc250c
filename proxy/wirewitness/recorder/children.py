"""The variables that send a child process through the proxy."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from wirewitness.recorder import trust


def environment(proxy_url: str, ca_file: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to lay over the inherited ones. Our CA joins the roots in them."""
    # NO_PROXY is emptied because local models are recorded too; the proxy honours it upstream.
    proxies = {"HTTPS_PROXY": proxy_url, "HTTP_PROXY": proxy_url, "NO_PROXY": ""}
    variables = proxies | {name.lower(): value for name, value in proxies.items()}
    variables["NODE_USE_ENV_PROXY"] = "1"

    ours = trust.certificates(ca_file)
    usual = trust.public_roots() + trust.inherited([inherited.get("SSL_CERT_FILE")])
    bundle = cache(partial(trust.bundle, ca_file.absolute().parent))  # Most variables share one.
    for name in trust.variables():
        theirs = trust.inherited([inherited.get(name)])
        if not theirs and name != "NODE_EXTRA_CA_CERTS":  # That one only adds to Node's own roots.
            theirs = usual
        variables[name] = str(bundle((*ours, *theirs)))
    return variables
