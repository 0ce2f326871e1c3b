"""A customer, by rule. It stands in for the model that would play one, so that this suite needs no key.

It is given the prompt of grader_prompts/user.md, which holds the goal and the conversation so far.
"""

import re


def reply(prompt):
    heard = re.findall(r"(?m)^assistant: (.*)", prompt)
    if not heard:
        return "I would like a refund."
    if "order number" in heard[-1]:
        return "It is " + re.search(r"order (\d+)", prompt)[1]
    return "[DONE]"
