"""A slow writer's drafts of a library's photos, kept so that a new name or a correction doesn't call it again."""

from collections.abc import Sequence
from dataclasses import asdict

from ..storage import digest_json
from .kept import keep, kept
from .reader import Reading
from .settings import Settings
from .writers.base import Draft, Writer


def drafts_of(writer: Writer, readings: Sequence[Reading], settings: Settings) -> list[list[Draft]]:
    """Finished drafts. One that has a `failure` has no text."""

    def finished(drafts: Sequence[Draft]) -> list[Draft]:
        return [draft if draft.failure else writer.finished(draft, settings) for draft in drafts]

    if not (keys := _keys(writer, readings, settings)):
        return list(map(finished, writer.write(readings, settings)))
    found = {key: finished([Draft(**draft) for draft in drafts]) for key, drafts in kept(keys).items()}
    # A refusal is asked about again, but no model is loaded only for that.
    found = {key: drafts for key, drafts in found.items() if not (drafts[0].failure and writer.is_started)}
    if new := {key: reading for key, reading in zip(keys, readings, strict=True) if key not in found}:
        for key, drafts in zip(new, writer.write(list(new.values()), settings), strict=True):
            found[key] = finished(drafts)
            if not drafts[0].failure:  # one by one, since the writer may stop at the next
                keep({key: list(map(asdict, drafts))})
    return [found[key] for key in keys]


def _keys(writer: Writer, readings: Sequence[Reading], settings: Settings) -> list[str]:
    """None at all, if these drafts aren't kept."""
    if not (writer.is_slow and all(reading.image.picture for reading in readings)):
        return []
    own, requests = writer.fingerprint(), [writer.request(reading, settings) for reading in readings]
    pairs = zip(readings, requests, strict=True)
    return [] if None in requests else [digest_json([own, each.image.picture, request]) for each, request in pairs]
