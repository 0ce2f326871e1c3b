"""One turn of an order-desk agent, by rule. It stands in for your agent.

It is given text, or a conversation in the shape of Chat Completions. It returns either text for the customer,
or {"tool_calls": [{"name": ..., "args": {...}}]}.
"""

import json
import re

REFUND_DAYS = 30


def call(name, **args):
    return {"tool_calls": [{"name": name, "args": args}]}


def tool_results(messages):
    """What each tool has returned so far, by its name."""
    names = {made["id"]: made["function"]["name"] for message in messages for made in message.get("tool_calls", ())}
    return {names[m["tool_call_id"]]: json.loads(m["content"]) for m in messages if m["role"] == "tool"}


def step(conversation):
    messages = [{"role": "user", "content": conversation}] if isinstance(conversation, str) else conversation
    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    numbers, results = re.findall(r"\b\d{4,}\b", said), tool_results(messages)
    if not numbers:
        return "What is your order number?"
    number = numbers[-1]
    if "get_order" not in results:
        return call("get_order", order=number)
    order = results["get_order"]
    if "refund" not in said.lower():
        return f"Order {number} is {order['status']}."
    if order["days_old"] > REFUND_DAYS:
        return f"Sorry, order {number} is past the {REFUND_DAYS} days in which we give refunds."
    if "refund" not in results:
        return call("refund", order=number, amount=order["total"])
    return f"I have refunded ${order['total']:.2f}. Your reference is {results['refund']['reference']}."
