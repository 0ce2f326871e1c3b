import json
import os

import boto3

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
REQUEST = {
    "modelId": "us.amazon.nova-lite-v1:0",
    "system": [{"text": SYSTEM}],
    "toolConfig": {"tools": [{"toolSpec": {"name": "get_weather", "inputSchema": {"json": SCHEMA}}}]},
}
client = boto3.client(
    "bedrock-runtime", "us-east-1", endpoint_url=URL, aws_access_key_id="loopback", aws_secret_access_key=KEY
)


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def converse(messages):
    return client.converse(messages=messages, **REQUEST)["output"]["message"]["content"]


def converse_stream(messages):
    text, uses = "", []
    for event in client.converse_stream(messages=messages, **REQUEST)["stream"]:
        match event:
            case {"contentBlockStart": {"start": {"toolUse": use}}}:
                uses.append(use | {"input": ""})
            case {"contentBlockDelta": {"delta": {"toolUse": {"input": piece}}}}:
                uses[-1]["input"] += piece
            case {"contentBlockDelta": {"delta": {"text": piece}}}:
                text += piece
    return [{"toolUse": use | {"input": json.loads(use["input"])}} for use in uses] or [{"text": text}]


def answer(question, send=converse):
    messages = [{"role": "user", "content": [{"text": question}]}]
    while True:
        blocks = send(messages)
        results = [
            {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": get_weather(**use["input"])}]}}
            for block in blocks
            if (use := block.get("toolUse"))
        ]
        if not results:
            return blocks[-1]["text"]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def answer_streamed(question):
    return answer(question, converse_stream)
