import os

import ollama

SYSTEM = "Answer briefly."
client = ollama.Client(os.environ["PROVIDER_URL"])


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def answer(question, stream=False):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while True:
        reply = client.chat("llama3.2", messages, tools=[get_weather], stream=stream)
        pieces = [chunk.message for chunk in (reply if stream else [reply])]
        text = "".join(piece.content or "" for piece in pieces)
        if not (calls := [call for piece in pieces for call in piece.tool_calls or ()]):
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            result = get_weather(**call.function.arguments)
            messages.append({"role": "tool", "tool_name": call.function.name, "content": result})


def answer_streamed(question):
    return answer(question, stream=True)


def embed(text):
    return len(client.embed("nomic-embed-text", text).embeddings[0])
