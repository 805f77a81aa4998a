#!/bin/sh
# Runs a command with a /tmp and pids of its own. It may write only in the working directory and spawngate's folders.
ledgers=/tmp/.spawngate-$(id -u)
of_services=/dev/shm/.spawngate-$(id -u)
state=${SPAWNGATE_SAVED_DIR:-$HOME/.local/state/spawngate}
mkdir -p -m 700 "$ledgers" "$of_services" "$state"
exec bwrap --ro-bind / / --dev /dev --tmpfs /tmp --unshare-pid --proc /proc --die-with-parent \
    --bind "$PWD" "$PWD" --bind "$ledgers" "$ledgers" --bind "$of_services" "$of_services" \
    --bind "$state" "$state" -- "$@"
