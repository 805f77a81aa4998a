#!/bin/sh
exec spawngate run --pool browsers --memory auto -- chromium "$@"
