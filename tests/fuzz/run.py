"""Fuzz one parser: python -m tests.fuzz.run network|dump|load|schema|feature CORPUS_FOLDER -max_total_time=120

Needs the `fuzz` extra. Further options go to libFuzzer. Keep what it finds in test_found.py.
"""

import logging
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["prmdb"]):
    from prmdb import PrmdbError
    from tests.fuzz import targets


def main():
    target, corpus = getattr(targets, sys.argv[1]), Path(sys.argv[2])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(targets.SEEDS[target]):
        (corpus / f"seed{number}").write_text(seed, encoding="utf-8")
    logging.disable()

    def attempt(data):
        with suppress(PrmdbError):
            target(data)

    atheris.Setup([sys.argv[0], "-timeout=10", f"-artifact_prefix={corpus}-", *sys.argv[2:]], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
