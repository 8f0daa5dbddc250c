"""The options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _UsersPath(click.Path):
    """A path that may begin with ~, which Windows' shells leave for the program to expand."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111


PATH = _UsersPath(path_type=Path)
FOLDER = _UsersPath(file_okay=False, path_type=Path)


def stacked(*options: Decorator) -> Decorator:
    """Several options as one decorator, in the order of their help."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
