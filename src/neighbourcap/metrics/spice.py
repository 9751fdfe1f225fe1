"""SPICE, from pycocoevalcap's jar and the user's copy of CoreNLP.

Its Python wrapper isn't used: that downloads CoreNLP unasked, over plain HTTP, and writes into site-packages.
"""

import json
import os
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from .java import JARS, find_java, java_version, run_java
from .measurement import Corpus, Measurement, MetricUnavailableError

_CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
_NEWEST_JAVA = 14  # SPICE writes its results with the JavaScript engine that Java 15 dropped
_START_SECONDS = 600.0
_SECONDS_PER_IMAGE = 2.0


def _requirements(spice_dir: str | Path | None) -> tuple[str, list[Path]]:
    """Java and the CoreNLP jars, or an error that names all that is missing."""
    problems = []
    jars = [Path(spice_dir).expanduser() / name for name in _CORENLP_JARS] if spice_dir else []
    if not jars:
        problems.append("CoreNLP 3.6.0: unpack stanford-corenlp-full-2015-12-09.zip and pass its folder as --spice_dir")
    elif missing := [jar.name for jar in jars if not zipfile.is_zipfile(jar)]:
        problems.append(
            f"{' and '.join(missing)} (missing or damaged in {spice_dir}): "
            "unpack stanford-corenlp-full-2015-12-09.zip there"
        )
    java = find_java(("SPICE_JAVA_HOME", "JAVA_HOME"))
    version = java_version(java) if java else None
    if version is None or not 8 <= version <= _NEWEST_JAVA:
        problems.append(f"Java 8 to {_NEWEST_JAVA} (found {version or 'none'}): install Java 8 and set SPICE_JAVA_HOME")
    if problems or java is None:
        raise MetricUnavailableError(f"SPICE needs {'. It also needs '.join(problems)}.")
    return java, jars


def spice(corpus: Corpus, spice_dir: str | Path | None = None) -> dict[str, Measurement]:
    if corpus.is_unspaced:
        raise MetricUnavailableError("SPICE parses English only. Leave it out with --metrics.")
    java, corenlp = _requirements(spice_dir)
    class_path = os.pathsep.join(map(str, [JARS / "spice" / "spice-1.0.jar", *corenlp]))
    images = [
        {"image_id": image, "test": prediction, "refs": references}
        for image, (prediction, references) in enumerate(zip(corpus.predictions, corpus.references, strict=True))
    ]
    with tempfile.TemporaryDirectory(prefix="neighbourcap-spice-") as folder:
        request, answer = Path(folder, "captions.json"), Path(folder, "scores.json")
        request.write_text(json.dumps(images), encoding="utf-8")
        program = ["-Xmx8G", "-cp", class_path, "edu.anu.spice.SpiceScorer"]
        timeout = _START_SECONDS + _SECONDS_PER_IMAGE * len(images)
        run_java(java, [*program, request, "-out", answer, "-silent"], timeout=timeout)
        try:
            f_scores = {row["image_id"]: row["scores"]["All"]["f"] for row in json.loads(answer.read_bytes())}
            per_image = np.array([f_scores[image] for image in range(len(images))], dtype=float)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise MetricUnavailableError(f"SPICE left no readable scores ({error!r}). Run it with Java 8.") from error
    # A caption with nothing to parse has no F-score.
    return {"spice": Measurement.mean_of(np.nan_to_num(per_image))}
