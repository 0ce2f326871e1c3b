import os

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

URL, KEY = os.environ["PROVIDER_URL"], os.environ["PROVIDER_KEY"]
SYSTEM = "Answer briefly."


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def answer(question, model="openai:gpt-4o-mini", base=f"{URL}/v1"):
    agent = create_agent(init_chat_model(model, base_url=base, api_key=KEY), [get_weather], system_prompt=SYSTEM)
    return str(agent.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1].text)


def answer_anthropic(question):
    return answer(question, "anthropic:claude-haiku-4-5", URL)
