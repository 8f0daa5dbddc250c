"""An agent with a bug in the other direction: it saves a tool's result whole, and sends less."""

from wirewitness.demo.client import ChatMessage, ask, save

QUESTION: ChatMessage = {"role": "user", "content": "How many jars does stock.csv list in all?"}
TOOLS = [{"type": "function", "function": {"name": "stock", "description": "Read stock.csv."}}]
STOCK = "".join(f"shelf {shelf:02},{shelf % 7 + 3} jars\n" for shelf in range(1, 41))
MESSAGE_LIMIT = 400

if __name__ == "__main__":
    reply = ask([QUESTION], tools=TOOLS)
    result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": STOCK}
    answer = ask([QUESTION, reply, result | {"content": STOCK[:MESSAGE_LIMIT]}], tools=TOOLS)
    save([QUESTION, reply, result, answer])
    print(answer["content"])
