"""What needs attention in a live model. The page lists these, and the alert rules fire on them."""

from collections.abc import Iterable, Iterator

from streammetrics.analysis.changes import SCOPES
from streammetrics.readouts.catalog import CATALOG
from streammetrics.runtime.aliases import Json

# Of equally urgent kinds, the largest comes first.
_URGENCY = {
    **dict.fromkeys(["no scores", "invalid", "constant"], 0),
    **dict.fromkeys(["fell", "chance", "missed"], 1),
    **dict.fromkeys(["no labels", "no positives", "no negatives", "late"], 2),
    "drifted": 3,
}


def alarm(
    what: str, text: str, since: float | None = None, size: float = 0, segment: str | None = None
) -> Json:
    return {"segment": segment, "what": what, "since": since, "text": text, "size": size}


def worst_first(alarms: Iterable[Json]) -> list[Json]:
    """Those of all rows lead, so that one model's many segments hide no other model."""
    return sorted(alarms, key=lambda a: (a["segment"] is not None, _URGENCY[a["what"]], -a["size"]))


def of_status(found: Json) -> list[Json]:
    own = [alarm("constant", "The model gives every row the same score.")] * found["constant"]
    for part in (found, *found["segments"]):
        own += (each | {"segment": part.get("name")} for each in _of_part(part))
    return worst_first(own)


def _of_part(part: Json) -> Iterator[Json]:
    if (fall := part["fall"]) and fall["fell"]:
        text = "{title} fell to {after:.2f}, from {before:.2f} in {against}."
        text = text.format(title=CATALOG[fall["metric"]].title, **fall)
        yield alarm("fell", text, fall["since"], fall["drop"])
    elif (since := part["unmended_since"]) is not None:
        yield alarm("fell", "Quality fell, and too few rows have come to show a recovery.", since)
    if side := part["lacking"]:
        yield alarm(f"no {side}s", f"None of the latest rows is {side}.")
    if weak := part["chance"]:
        text = "{title} is {value:.2f}, where chance gives {chance:.2f}."
        text = text.format(title=CATALOG[weak["metric"]].title, **weak)
        size = fall["drop"] / 2 if fall and fall["fell"] else 1 - weak["value"]
        yield alarm("chance", text, size=size)
    drifts = [d for scope in SCOPES if part[scope] and (d := part[scope]["drift"]) and d["drifted"]]
    if drift := max(drifts, key=lambda each: each["jensen_shannon"], default=None):
        text = "Scores have drifted from {against}: PSI {psi:.2f}, JS {jensen_shannon:.2f}."
        yield alarm("drifted", text.format(**drift), drift["since"], drift["jensen_shannon"])
    if (since := part.get("scores_stopped_at")) is not None:
        yield alarm("no scores", "It has had no valid row, while others go on.", since)
    elif (since := part.get("labels_stopped_at")) is not None:
        yield alarm("no labels", "It has had no labelled row, while others go on.", since)
