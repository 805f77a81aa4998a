"""The reasons of status and the log, in words."""

REFUSED = {
    "host_cap": "the pool was full",
    "live_cap": "as many were running as the cap or the budget allows",
    "paused": "automatic work was paused",
    "pressure": "the machine was under pressure",
    "deadline": "its turn did not come in time",
    "deadlock": "it was in a deadlock",
}

AWAITED = {
    "host_cap": "a free slot",
    "live_cap": "automatic work to end",
    "starting": "others to finish starting",
    "rate": "the rate of starts",
    "paused": "the pause to be lifted",
    "pressure": "the pressure to fall",
    "memory": "memory",
    "turn": "its turn",
    "own_gate": "its own program",
}
