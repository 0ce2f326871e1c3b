import json
import os

import litellm

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": SCHEMA}}]
litellm.telemetry = False


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def answer(question, model="openai/gpt-4o-mini", base=f"{URL}/v1"):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while True:
        message = litellm.completion(model, messages, tools=TOOLS, api_base=base, api_key=KEY).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def answer_anthropic(question):
    return answer(question, "anthropic/claude-haiku-4-5", URL)


def answer_gemini(question):
    return answer(question, "gemini/gemini-2.5-flash", f"{URL}/v1beta")
