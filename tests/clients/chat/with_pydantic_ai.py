import os

from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from shop import refund_order

provider = OpenAIProvider(base_url=f"{os.environ['PROVIDER_URL']}/v1", api_key=os.environ["PROVIDER_KEY"])
agent = Agent(OpenAIResponsesModel("gpt-4o-mini", provider=provider), instructions="Be brief.", deps_type=str)
histories = {}


@agent.tool
def refund(context: RunContext[str], order: str) -> str:
    """Refund an order."""
    return refund_order(context.deps, order)


async def chat(message, session):
    async with agent.run_stream(message, deps=session, message_history=histories.get(session)) as result:
        async for piece in result.stream_text(delta=True):
            yield piece
    histories[session] = result.all_messages()
