import os

from google import genai

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."
client = genai.Client(api_key=KEY, http_options={"base_url": URL})


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def start_chat():
    return client.chats.create(model="gemini-2.5-flash", config={"system_instruction": SYSTEM, "tools": [get_weather]})


def answer(question):
    return start_chat().send_message(question).text


def answer_streamed(question):
    return "".join(chunk.text or "" for chunk in start_chat().send_message_stream(question))


def embed(text):
    return len(client.models.embed_content(model="gemini-embedding-001", contents=text).embeddings[0].values)
