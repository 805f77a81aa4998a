#!/bin/sh
# Runs a command with a /tmp and pids of its own, and leave to write only in the working directory and the ledgers.
ledgers=/tmp/.spawngate-$(id -u)
mirror=/dev/shm/.spawngate-$(id -u)
mkdir -p -m 700 "$ledgers" "$mirror"
exec bwrap --ro-bind / / --dev /dev --tmpfs /tmp --unshare-pid --proc /proc --die-with-parent \
    --bind "$PWD" "$PWD" --bind "$ledgers" "$ledgers" --bind "$mirror" "$mirror" -- "$@"
