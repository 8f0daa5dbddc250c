"""The floor of the proxy benchmark: a relay that only ends TLS, and records nothing.

floor.py PORT TLS_PORT PLAIN_PORT UPSTREAM_CA OWN_CA
"""

import asyncio
import ssl
import sys
from contextlib import suppress

import trustme
import uvloop


class Pipe(asyncio.Protocol):
    def __init__(self, peer: asyncio.WriteTransport) -> None:
        self.data_received, self.close = peer.write, peer.close

    def connection_lost(self, error: Exception | None) -> None:
        self.close()


async def main(port: str, tls_port: str, plain_port: str, upstream_ca: str, own_ca: str) -> None:
    authority, inward = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.cert_pem.write_to_path(own_ca)
    authority.issue_cert("localhost").configure_cert(inward)
    inward.set_alpn_protocols(["h2", "http/1.1"])
    outward = ssl.create_default_context(cafile=upstream_ca)
    never = asyncio.Event()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            first = await reader.readuntil(b"\r\n\r\n")
            if first.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await writer.start_tls(inward)
                first = b""
            first += await reader.read(1 << 20)
            client = writer.transport
            client.pause_reading()
            outward.set_alpn_protocols(["h2" if first.startswith(b"PRI") else "http/1.1"])
            is_plain = first.startswith(b"POST http://")
            server, _ = await asyncio.get_running_loop().create_connection(
                lambda: Pipe(client),
                "localhost",
                int(plain_port if is_plain else tls_port),
                ssl=None if is_plain else outward,
            )
            server.write(first)
            client.set_protocol(Pipe(server))
            client.resume_reading()
            await never.wait()  # A writer that is dropped closes its socket.

    await (await asyncio.start_server(relay, "127.0.0.1", int(port))).serve_forever()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        uvloop.run(main(*sys.argv[1:]))
