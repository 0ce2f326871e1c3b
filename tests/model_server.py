"""An OpenAI-compatible server on loopback, which a test scripts."""

import contextlib
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A reply exactly as given. `body` is JSON, text, bytes, or an iterator of bytes to send bit by bit."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict  # names in lower case
    body: object
    at: float

    @property
    def text(self):
        """The last message."""
        return self.body["messages"][-1]["content"]

    @property
    def is_grading(self):
        return '{"criteria": [' in json.dumps(self.body).replace('\\"', '"')

    @property
    def graded(self):
        """The output that a grader is shown."""
        return re.search(r"<output-(\w+)>\n(.*)\n</output-\1>", self.text, re.DOTALL)[2]

    @property
    def criteria(self):
        return re.findall(r"(?m)^\d+\. (.*)$", self.text.rpartition("The criteria:")[2])


def completion(content, model="test-model", finish="stop", **message):
    return {
        "model": model,
        "choices": [
            {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
    }


def verdicts(*passes):
    return json.dumps({"criteria": [{"id": n, "reason": f"because {n}", "pass": p} for n, p in enumerate(passes, 1)]})


def by_last_word(seen):
    """A criterion passes where the output holds its last word."""
    return verdicts(*(criterion.split()[-1].lower() in seen.graded.lower() for criterion in seen.criteria))


class ModelServer(ThreadingHTTPServer):
    """Set `answer` and `grade` to functions of a Seen that give text, or a Raw. By default it echoes."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = lambda seen: seen.text
        self.grade = by_last_word
        self.served_as = "test-model"
        self.seen = []
        self.closing = threading.Event()  # wait on this to hang
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # a client that gives up is part of many tests

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        seen = Seen(self.path, {k.lower(): v for k, v in self.headers.items()}, body, time.monotonic())
        self.server.seen.append(seen)
        reply = (self.server.grade if seen.is_grading else self.server.answer)(seen)
        reply = reply if isinstance(reply, Raw) else Raw(completion(reply, self.server.served_as))
        data, headers = reply.body, {"content-type": "application/json", **reply.headers}
        data = json.dumps(data) if isinstance(data, dict | list) else data
        data = data.encode() if isinstance(data, str) else data
        headers |= {"content-length": len(data)} if isinstance(data, bytes) else {"connection": "close"}
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        with contextlib.suppress(OSError):
            self.end_headers()
            for part in [data] if isinstance(data, bytes) else data:
                self.wfile.write(part)

    def log_message(self, *_):
        pass
