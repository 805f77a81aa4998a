"""Encodes all the films that are named, as many at once as memory allows. It needs ffmpeg-python."""

import sys
from concurrent.futures import ThreadPoolExecutor

import ffmpeg
from spawngate import Gate

gate = Gate("encoders")


def encode(film):
    with gate.acquire(memory="auto", label="encode", wait=True) as slot:
        process = ffmpeg.input(film).output(f"{film}.mp4", threads=2).run_async()
        slot.started(process.pid)
    return process.wait()


with ThreadPoolExecutor(16) as threads:
    sys.exit(any(list(threads.map(encode, sys.argv[1:]))))
