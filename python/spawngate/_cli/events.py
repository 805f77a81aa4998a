"""The lines of the log, in words."""

from __future__ import annotations

from typing import Any

from .._native import duration, size
from . import moments, output, pools, reasons

# A command's records of its wait and of its peak are written within this many seconds of the times in that of its run.
_SLACK = 1


def sentences(lines: list[dict[str, Any]]) -> list[str]:
    """One for each line, except that a wait or a peak is left out if the line of its run says the same."""
    runs = {
        (line["pool"], line["pid"]): line for line in lines if line["event"] == "ran" and line["reason"] != "killed"
    }
    return [_sentence(line) for line in lines if not _repeats(line, runs.get((line["pool"], line["pid"])))]


def _repeats(line: dict[str, Any], run: dict[str, Any] | None) -> bool:
    if run is None or line["event"] not in ("waited", "peak") or line["count"] > 1:
        return False
    return line["detail"] in (None, run["detail"]) and bool(run["time"] <= line["time"] <= run["last_time"] + _SLACK)


def _sentence(line: dict[str, Any]) -> str:
    began = moments.shown(line["time"])
    ended = moments.shown(line["last_time"]).removeprefix(began[:11])
    if line["event"] == "ran":
        facts = _run(line, ended)
    else:
        facts = [_what(line)]
        if line["count"] > 1:
            facts.append(f"{line['count']:,} times" + f" until {ended}" * (not began.endswith(ended)))
        if line["reason"] == "killed":
            facts.append(f"found dead at {ended}")
        elif line["event"] != "peak":
            facts.append(pools.use(line["pool"], line["in_use"], line["limit"]) + _holder(line["holder"]))
    return f"{began} {line['pool']}: {_who(line)}: {'; '.join(facts)}"


def _who(owner: dict[str, Any]) -> str:
    label = owner.get("label")
    labelled = ", any label" if owner.get("any_label") else f' "{label}"' * (label is not None)
    where = f" in {output.folder(owner['cwd'])}" if owner.get("cwd") else ""
    others = " and others" if owner.get("other_pids") else ""
    return f"{owner['name'] or 'a program'} (pid {owner['pid']}{others}){labelled}{where}"


def _holder(holder: dict[str, Any] | None) -> str:
    if not holder:
        return ""
    if "memory" in holder:
        return f"; {_who(holder)} had asked for the most memory, {size(holder['memory'])}"
    return f", {holder['in_use']} by {_who(holder)}"


def _behind(line: dict[str, Any]) -> str:
    return f", longest behind {_who(line['holder'])}" if line["holder"] else ""


def _run(line: dict[str, Any], ended: str) -> list[str]:
    # Release 0.2 does not know these fields, and drops them when it shortens the log.
    if line["held"] is None:
        return [f"ran until {ended}"]
    is_killed, facts = line["reason"] == "killed", []
    if line["waited"] >= 0.5:
        awaited = "" if is_killed else f" for {reasons.AWAITED.get(line['reason'], line['reason'])}"
        facts.append(f"waited {duration(line['waited'])}{awaited}{_behind(line)}")
    length = f"at least {duration(line['held'])}" if is_killed else f"{duration(line['held'])} until {ended}"
    facts.append(f"ran for {length}{_share(line)}")
    if line["memory"] or line["memory_peak"]:
        facts.append(_peak(line))
    facts += [line["detail"]] * bool(line["detail"])
    return facts + [f"its end was not seen, and was noticed at {ended}"] * is_killed


def _share(line: dict[str, Any]) -> str:
    largest, mean = line["share"], line["mean_share"]
    if mean is None:
        return "" if largest == 1 else f" with a weight of {largest}"
    if mean == largest:
        return f" with a share of {largest}"
    return f" with a share of {mean:g} on average and {largest} at most"


def _peak(line: dict[str, Any]) -> str:
    unknown = "unknown, since it was too short to measure or the system does not say"
    peak = unknown if line["memory_peak"] is None else size(line["memory_peak"])
    asked = f"; it asked for {size(line['memory'])}" if line["memory"] else ""
    return f"memory peak {'up to ' * (line['count'] > 1)}{peak}{asked}"


def _what(line: dict[str, Any]) -> str:
    event, reason, detail = line["event"], line["reason"], line["detail"]
    waited = f"{'up to ' * (line['count'] > 1)}{duration(line['waited'])}" if line["waited"] else ""
    if event in ("refused", "deferred"):
        asked = f", and it asked for {size(line['memory'])}" if line["memory"] and reason == "pressure" else ""
        why = detail or reasons.REFUSED.get(reason, reason)
        return f"{event}{f' after {waited}' * bool(waited)} ({reason}): {why}{asked}"
    if event == "waited" and reason == "killed":
        least = line["waited"] or 0
        most = duration(least + line["last_time"] - line["time"])
        length = f"between {duration(least)} and {most}" if least and line["count"] == 1 else f"at most {most}"
        memory = f"; it asked for {size(line['memory'])}" if line["memory"] else ""
        return f"was killed while it waited, after {length}{_behind(line)}{memory}"
    if event == "waited":
        ending = "was cancelled or ended by a signal" if detail == "it gave up" else detail
        return f"waited {waited} for {reasons.AWAITED.get(reason, reason)}" + f", and {ending}" * bool(detail)
    if event == "peak":
        return _peak(line) + f"; {detail}" * bool(detail)
    return f"{event}: {detail}" if detail else str(event)
