import os

from anthropic import Anthropic

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"name": "get_weather", "input_schema": SCHEMA}]
client = Anthropic(base_url=URL, api_key=KEY)


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def answer(question, create=None):
    create, messages = create or client.messages.create, [{"role": "user", "content": question}]
    while True:
        reply = create(model="claude-haiku-4-5", max_tokens=500, system=SYSTEM, tools=TOOLS, messages=messages)
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": get_weather(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return reply.content[-1].text
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def answer_streamed(question):
    def create(**request):
        with client.messages.stream(**request) as stream:
            return stream.get_final_message()

    return answer(question, create)
