#!/bin/sh
exec spawngate run --pool browsers --memory 500M -- chromium "$@"
