"""BM25 over corpus.jsonl. It stands in for your retrieval system.

As a command it reads {"id", "input"} on stdin. With `--serve PORT` it takes the same as a POST, on loopback.
Either way it answers {"ids": [...]}, best first.
"""

import json
import math
import re
import sys
from collections import Counter
from pathlib import Path

STOP_WORDS = {"a", "an", "and", "i", "in", "is", "it", "my", "of", "on", "or", "the", "then", "to", "you", "your"}
K1, B = 1.2, 0.75


def terms(text):
    return [word.removesuffix("s") for word in re.findall(r"\w+", text.lower()) if word not in STOP_WORDS]


ROWS = map(json.loads, Path(__file__).with_name("corpus.jsonl").read_text(encoding="utf-8").splitlines())
ARTICLES = {row["id"]: Counter(terms(row["text"])) for row in ROWS}
MEAN_LENGTH = sum(sum(counts.values()) for counts in ARTICLES.values()) / len(ARTICLES)


def weight(term, counts):
    holders = sum(term in other for other in ARTICLES.values())
    rarity = math.log(1 + (len(ARTICLES) - holders + 0.5) / (holders + 0.5))
    length = sum(counts.values()) / MEAN_LENGTH
    return rarity * counts[term] * (K1 + 1) / (counts[term] + K1 * (1 - B + B * length))


def answer(request):
    scores = Counter(
        {name: sum(weight(t, counts) for t in terms(request["input"])) for name, counts in ARTICLES.items()}
    )
    return json.dumps({"ids": [name for name, score in scores.most_common(5) if score]})


def serve(port):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # cases arrive many at once

    with Server(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/search", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(int(sys.argv[2]) if sys.argv[2:] else 8765)
    else:
        print(answer(json.load(sys.stdin)))
