"""The options that `record` and `run` share. Each is named after a field of recorder.Settings."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from wirewitness.capture import locate
from wirewitness.cli.options import FOLDER, PATH, stacked

ca_dir_option = click.option(
    "--ca-dir",
    type=FOLDER,
    metavar="DIR",
    help="Where the proxy's CA is kept; clients trust DIR/mitmproxy-ca-cert.pem.",
)

recorder_options = stacked(
    click.option("--out", type=FOLDER, metavar="DIR", help="The capture: a new or empty folder."),
    click.option(
        "--include",
        multiple=True,
        metavar="HOST[/PATH]",
        help="Store this traffic too, although it is no model call that we know. Repeatable.",
    ),
    click.option(
        "--exclude",
        multiple=True,
        metavar="HOST",
        help="Pass this host and its subdomains through unopened. Repeatable.",
    ),
    ca_dir_option,
    click.option(
        "--upstream-ca",
        type=PATH,
        metavar="FILE",
        help="Trust this CA for providers, beside the public ones.",
    ),
    click.option(
        "--upstream-proxy",
        metavar="URL",
        help="Reach providers through this proxy; '' for none.  [default: HTTPS_PROXY]",
    ),
)


@contextmanager
def capture_folder(out: Path | None, label: str) -> Iterator[Path]:
    """Where the capture goes. A folder of our own making is not left behind empty."""
    path = out or locate.new_capture_path(label)
    try:
        yield path
    finally:
        if not out:
            with suppress(OSError):
                path.rmdir()
