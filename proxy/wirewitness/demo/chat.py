"""A chat client with a bug: its log keeps only the start of long thinking."""

from wirewitness.demo.client import QUESTION, ask, save

FIELD_LIMIT = 1000

if __name__ == "__main__":
    reply = ask([QUESTION])
    save([QUESTION, reply | {"reasoning_content": reply["reasoning_content"][:FIELD_LIMIT]}])
    print(reply["content"])
