"""`uvicorn fastapi_app:app`"""

from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException, Request
from spawngate import Gate, Refused


@asynccontextmanager
async def lifespan(app):
    # uvicorn ends with SIGTERM even when it stops in good order, so nothing else would close the gate.
    with Gate("ffmpeg", limit=3, order="turns", state_dir="state") as gate:
        yield {"gate": gate}


app = FastAPI(lifespan=lifespan)


@app.post("/thumbnails")
async def thumbnail(request: Request, user: str):
    try:
        process = await request.state.gate.create_subprocess_exec(
            "ffmpeg", "-version", intent="automation", client=user, gate_timeout=10
        )
    except Refused as refusal:
        raise HTTPException(429, str(refusal)) from None
    return {"exit": await process.wait()}
