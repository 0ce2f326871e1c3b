import json
import os

from openai import AsyncOpenAI, AzureOpenAI, OpenAI

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "get_weather", "parameters": SCHEMA}
CHAT = {"model": "gpt-4o-mini", "tools": [{"type": "function", "function": FUNCTION}]}
RESPONSES = {"model": "gpt-4o-mini", "instructions": SYSTEM, "tools": [{"type": "function", **FUNCTION}]}
client = OpenAI(base_url=f"{URL}/v1", api_key=KEY)


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def run_tools(message):
    return [
        {"role": "tool", "tool_call_id": call.id, "content": get_weather(**json.loads(call.function.arguments))}
        for call in message.tool_calls
    ]


def chat(question, create):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while (message := create(messages=messages, **CHAT).choices[0].message).tool_calls:
        messages += [message, *run_tools(message)]
    return message.content


def answer(question):
    return chat(question, client.chat.completions.create)


def answer_azure(question):
    azure = AzureOpenAI(azure_endpoint=URL, api_key=KEY, api_version="2024-10-21")
    return chat(question, azure.chat.completions.create)


def answer_streamed(question):
    def create(**request):
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
            return stream.get_final_completion()

    return chat(question, create)


async def answer_async(question):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    async with AsyncOpenAI(base_url=f"{URL}/v1", api_key=KEY) as client:
        while True:
            message = (await client.chat.completions.create(messages=messages, **CHAT)).choices[0].message
            if not message.tool_calls:
                return message.content
            messages += [message, *run_tools(message)]


def run_calls(response):
    return [
        {"type": "function_call_output", "call_id": item.call_id, "output": get_weather(**json.loads(item.arguments))}
        for item in response.output
        if item.type == "function_call"
    ]


def answer_responses(question):
    """The provider keeps the conversation."""
    response = client.responses.create(input=question, **RESPONSES)
    while results := run_calls(response):
        response = client.responses.create(input=results, previous_response_id=response.id, **RESPONSES)
    return response.output_text


def answer_responses_streamed(question):
    """The application keeps the conversation."""
    items = [{"role": "user", "content": question}]
    while True:
        with client.responses.stream(input=items, store=False, **RESPONSES) as stream:
            response = stream.get_final_response()
        if not (results := run_calls(response)):
            return response.output_text
        items += [*response.output, *results]


def embed(text):
    return len(client.embeddings.create(model="text-embedding-3-small", input=[text]).data[0].embedding)
