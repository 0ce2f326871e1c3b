"""The model of the benchmarks: an OpenAI-compatible server on loopback that takes next to no CPU.

It prints its port. A path that starts with /wait/MS/ is answered after that long.
"""

import asyncio
import re

import msgspec

encode = msgspec.json.encode


def answer(text):
    """Right for every case of the workload."""
    return f"Order {text.split()[1]} is on its way."


def respond(path, body):
    asked = msgspec.json.decode(body)
    if path.endswith(b"/embeddings"):
        return {"data": [{"embedding": [0.25] * 256}], "usage": {"prompt_tokens": 10}}
    if "messages" not in asked:  # an HTTP system
        return answer(asked["input"])
    message = {"role": "assistant", "content": None}
    if "tools" in asked:  # pydantic-evals' judge
        verdict = encode({"reason": "It does.", "pass": True, "score": 1}).decode()
        function = {"name": asked["tools"][0]["function"]["name"], "arguments": verdict}
        message["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
    elif b"The criteria:" in body:
        verdicts = [{"id": number, "reason": "It does.", "pass": True} for number in (1, 2, 3)]
        message["content"] = encode({"criteria": verdicts}).decode()
    elif b"<Rubric>" in body:  # promptfoo's
        message["content"] = encode({"reason": "It does.", "pass": True, "score": 1}).decode()
    else:
        message["content"] = answer(asked["messages"][-1]["content"])
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": asked["model"],
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": len(body) // 4, "completion_tokens": 12, "total_tokens": len(body) // 4 + 12},
    }


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if not ended or len(body) < int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            return
        self.received, path = b"", head.split(b" ", 2)[1]
        reply = encode(respond(path, body))
        reply = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (
            len(reply),
            reply,
        )
        if path.startswith(b"/wait/"):
            asyncio.get_running_loop().call_later(int(path.split(b"/")[2]) / 1000, self.transport.write, reply)
        else:
            self.transport.write(reply)


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
