import os

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def run(model, question):
    return Agent(model, instructions=SYSTEM, tools=[get_weather]).run_sync(question).output


def answer(question):
    provider = OpenAIProvider(base_url=f"{URL}/v1", api_key=KEY)
    return run(OpenAIResponsesModel("gpt-4o-mini", provider=provider), question)


def answer_anthropic(question):
    return run(AnthropicModel("claude-haiku-4-5", provider=AnthropicProvider(base_url=URL, api_key=KEY)), question)
