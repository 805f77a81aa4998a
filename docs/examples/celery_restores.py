"""`celery --app=celery_restores worker`"""

from celery import Celery, signals
from spawngate import Deferred, Gate

app = Celery()
gate = Gate("ffmpeg", limit=3, state_dir="state")


@signals.worker_process_shutdown.connect
def close_gate(**_):
    gate.close()  # a prefork worker ends with os._exit, which would read as a crash


@app.task(autoretry_for=[Deferred], max_retries=None, default_retry_delay=60)
def convert(source, target):
    gate.run(["ffmpeg", "-i", source, target], intent="automation", check=True)
