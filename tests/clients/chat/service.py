"""A chat service as they are built: a login that expires, a history for each session, and replies as SSE."""

import asyncio
import json
import secrets
from collections import defaultdict
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import PlainTextResponse, StreamingResponse
from fastapi.security import OAuth2PasswordBearer
from pydantic import BaseModel

app = FastAPI()
uses_left, histories = {}, defaultdict(list)


class Said(BaseModel):
    message: str


@app.get("/token", response_class=PlainTextResponse)
async def log_in():
    """It expires by use, since a clock would make the test depend on the machine's speed."""
    uses_left[token := secrets.token_hex(16)] = 40
    return token


async def check_token(token: Annotated[str, Depends(OAuth2PasswordBearer("token"))]):
    if not uses_left.get(token):
        raise HTTPException(401, "the token has expired")
    uses_left[token] -= 1
    return token


@app.post("/sessions/{session}/messages")
async def chat(session: str, said: Said, token: Annotated[str, Depends(check_token)]):
    histories[session].append(token if said.message == "my token?" else said.message)

    async def events():
        yield ": ping\n\n"
        for word in ["Heard:", *(f" {message}" for message in histories[session])]:
            await asyncio.sleep(600 if word == " hang" else 0.01)
            yield f"event: token\ndata: {json.dumps({'text': word})}\n\n"
        yield "event: done\ndata: {}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


@app.get("/sessions/{session}/end")
async def end(session: str):
    del histories[session]


@app.get("/state")
async def state():
    return {"tokens": list(uses_left), "sessions": len(histories)}
