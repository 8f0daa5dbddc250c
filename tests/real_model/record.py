"""Record real clients against the real model afresh: python -m tests.real_model.record [NAME…]

Start scripts/real_model.py first. These clients send no system prompt, and each gets a fresh home,
so a recording holds nothing of their makers' or of yours.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.make_captures import CAPTURES, publish
from tests.agents.real import program
from tests.agents.recipes import write_files

URL = "http://127.0.0.1:11500"
RECORDINGS = Path(__file__).with_name("recordings")
SDKS = ("sdk-chat", "sdk-messages", "sdk-responses", "sdk-ollama", "sdk-overfill")


def sdk(name, home):
    shutil.copy(Path(__file__).with_name("client.py"), home)
    saved = "transcript.jsonl"
    return [sys.executable, "client.py", name.removeprefix("sdk-"), URL, saved], saved


def llm(name, home):
    model = {"model_id": "local", "model_name": "smollm3", "api_base": f"{URL}/v1"}
    write_files(home, {"extra-openai-models.yaml": json.dumps([model])})
    return [program("llm"), "-m", "local", "Say hello in French."], "logs.db"


CLIENTS = dict.fromkeys(SDKS, sdk) | {"llm-ollama": llm}


def record(name):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        command, transcript = CLIENTS[name](name, home)
        env = dict.fromkeys(["HOME", "USERPROFILE", "LLM_USER_PATH"], folder)
        env |= {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        run = [sys.executable, "-m", "wirewitness", "run", "--out", "capture"]
        run += ["--transcript", transcript, "--", *command]
        subprocess.run(run, cwd=home, env=env, stdin=subprocess.DEVNULL, check=True)
        target = (CAPTURES if CLIENTS[name] is llm else RECORDINGS) / name
        publish(home / "capture", home / transcript, target)


if __name__ == "__main__":
    for name in sys.argv[1:] or CLIENTS:
        record(name)
