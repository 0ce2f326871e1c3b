import os

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."
set_tracing_disabled(True)


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def answer(question):
    model = OpenAIResponsesModel("gpt-4o-mini", AsyncOpenAI(base_url=f"{URL}/v1", api_key=KEY))
    agent = Agent("forecaster", instructions=SYSTEM, model=model, tools=[function_tool(get_weather)])
    return Runner.run_sync(agent, question).final_output
