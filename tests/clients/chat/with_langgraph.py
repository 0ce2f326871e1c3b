import os

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from shop import refund_order


def refund(order: str, config: RunnableConfig) -> str:
    """Refund an order."""
    return refund_order(config["configurable"]["thread_id"], order)


model = init_chat_model(
    "openai:gpt-4o-mini", base_url=f"{os.environ['PROVIDER_URL']}/v1", api_key=os.environ["PROVIDER_KEY"]
)
agent = create_agent(model, [refund], system_prompt="Be brief.", checkpointer=InMemorySaver())


def chat(message, session):
    state = agent.invoke({"messages": [("user", message)]}, {"configurable": {"thread_id": session}})
    return str(state["messages"][-1].text)
