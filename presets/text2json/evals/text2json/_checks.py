"""A check of your own. It is given {"id", "input", "expected", "output"}, and the output is text."""

import json


def nothing_invented(case):
    try:
        found = json.loads(case["output"])
    except ValueError:
        return {"pass": False, "reason": "the output is not JSON"}
    invented = [key for key in ("vendor", "invoice") if found.get(key) and found[key] not in case["input"]]
    if invented:
        return {"pass": False, "reason": f"not in the text: {', '.join(invented)}"}
    return {"pass": True, "reason": "the vendor and the invoice number are in the text"}
