"""A small agent for the tests of launch, playback and the fixture, and the reply that it gets.

python agent.py URL TRANSCRIPT [MORE CODE TO RUN]
"""

import json
import sys
import time
import urllib.request
from pathlib import Path

THINKING = "Twenty seventeens are 340, and three more are 51."
ANSWER = "It is 391, as both methods agree."
QUESTION = {"role": "user", "content": "What is 17*23?"}


def ask(url):
    body = json.dumps({"model": "m", "messages": [QUESTION]}).encode()
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/chat/completions", body, headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def save(path, message):
    Path(path).write_text(f"{json.dumps(QUESTION)}\n{json.dumps(message)}\n")


def wait_for(condition):
    while not condition():
        time.sleep(0.02)


if __name__ == "__main__":
    url, transcript, *more = sys.argv[1:]
    message = ask(url)
    exec(more[0] if more else "save(transcript, message)")
