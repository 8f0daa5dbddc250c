"""The proxy that `run` and `record` start. It forwards first, and parses in another thread.

`server` takes each client. A CONNECT goes to `tunnels`, which decides whether to open its TLS,
and any other request goes to `plain`. Both join the client to its server with a `Link`,
which copies what crosses to the `observers`. Those report each request to `storing/`.
"""
