"""A shell in which a scripted model answers for every provider: no key, no cost, no network.

    python examples/rehearsal.py              an interactive shell
    python examples/rehearsal.py CMD ARG...   one command

The model's behaviour is made up, to rehearse docs/investigation.md with: it thinks less when it is
given a system prompt or tools, and its lengths vary from call to call.
"""

import os
import random
import subprocess
import sys
from collections import defaultdict
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from wirewitness import recorder
from wirewitness.model import Reply, Text, Thinking, Usage, text_of
from wirewitness.playback import Provider

trials = defaultdict(count)


def model(request):
    prompt = request.prompt
    typical = 130 if prompt.system else 250 if prompt.tools else 2000
    # The nth request of a kind always gets the same length, in whatever order trials are run.
    tools, question = [tool.name for tool in prompt.tools], text_of(prompt.messages[-1].parts)
    kind = f"{bool(prompt.system)} {tools} {prompt.thinking_mode} {question}"
    size = round(typical * random.Random(f"{kind} {next(trials[kind])}").lognormvariate(0, 0.25))
    steps = "".join(f"Scripted step {step} of reply {request.number}. " for step in range(size))
    thinking = [] if prompt.thinking_mode == "off" else [Thinking(steps[:size])]
    usage = Usage(input=len(request.body) // 4, output=10 + len(thinking) * size // 4)
    return Reply((*thinking, Text(f"This is scripted answer {request.number}.")), usage=usage)


def main():
    command = sys.argv[1:] or [os.environ.get("SHELL") or os.environ.get("COMSPEC", "sh")]
    with TemporaryDirectory() as folder, Provider(model) as provider:
        settings = recorder.Settings(Path(folder, "capture"), stand_in=provider.port)
        with recorder.Proxy(settings) as proxy:
            proxied = recorder.environment(proxy.url, proxy.ca_file, os.environ)
            env = os.environ | proxied | {"ZAI_API_KEY": "rehearsal", "PI_OFFLINE": "1"}
            return subprocess.run(command, env=env, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
