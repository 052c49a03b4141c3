"""`python -m fuzz TARGET [libFuzzer flags]`. A finding is written to `crash-*` or `timeout-*`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gptmagic"]):
    from fuzz.seeds import SEEDS
    from fuzz.targets import TARGETS

_DEFAULTS = ["-max_total_time=60", "-max_len=2048", "-timeout=10"]


def main() -> None:
    program, *words = sys.argv
    if not words or words[0] not in TARGETS:
        sys.exit(f"Name a target: {', '.join(TARGETS)}.")
    name, *flags = words
    corpus = Path(tempfile.gettempdir(), f"gptmagic-corpus-{name}")  # later runs build on it
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed-{number}").write_text(seed, "utf-8")
    atheris.Setup([program, *_DEFAULTS, *flags, str(corpus)], TARGETS[name])
    atheris.Fuzz()


main()
