"""Chunk CoNLL-2000 with SequenceTagger, and with CRFsuite's L-BFGS on the same features.

Times are those of `fit`, from lists of feature strings, on one thread.
"""

import time
from pathlib import Path

from datasets import command_line, load_chunks
from sklearn.model_selection import ShuffleSplit

import polyproj as pp

# The usual 19 templates: w is the word, and p its part of speech.
# Each template joins those from a first to a last offset.
SINGLES = [(t, t) for t in range(-2, 3)]
WINDOWS = {
    "w": [*SINGLES, (-1, 0), (0, 1)],
    "p": [*SINGLES, (-2, -1), (-1, 0), (0, 1), (1, 2), (-2, 0), (-1, 1), (0, 2)],
}
ALPHA, C2 = 10**-3.5, 1.0
C2S = (0.1, 0.3, 1.0, 3.0)
HELD_OUT = ShuffleSplit(1, test_size=0.2, random_state=0)


def features(sentence: list[list[str]]) -> list[list[str]]:
    tokens = [[] for _ in sentence]
    for column, (kind, windows) in enumerate(WINDOWS.items()):
        padded = ["<s>"] * 2 + [token[column] for token in sentence] + ["</s>"] * 2
        for first, last in windows:
            for t, token in enumerate(tokens, 2):
                token.append(
                    f"{kind}[{first}:{last}]=" + "|".join(padded[t + first : t + last + 1])
                )
    return tokens


def chunks(sentences: list[list[str]]) -> set[tuple]:
    """Return the chunks as conlleval reads them: an I that continues nothing begins one."""
    found = set()
    for number, tags in enumerate(sentences):
        start, kind = 0, ""
        for t, tag in enumerate([*tags, "O"]):
            if tag != f"I-{kind}":
                found |= {(number, start, t, kind)} if kind else set()
                start, kind = t, tag[2:]
    return found


def chunk_f1(truth: list[list[str]], predicted: list[list[str]]) -> float:
    true, found = chunks(truth), chunks(predicted)
    return 200 * len(true & found) / (len(true) + len(found))


def is_valid(tags: list[str]) -> bool:
    return all(b[0] != "I" or a[2:] == b[2:] for a, b in zip(["O", *tags], tags, strict=False))


def crfsuite(X: list, y: list, tune: bool):
    from sklearn_crfsuite import CRF

    def held_out_accuracy(c2: float) -> float:
        train, held_out = (([X[i] for i in p], [y[i] for i in p]) for p in next(HELD_OUT.split(X)))
        return CRF(c2=c2).fit(*train).score(*held_out)

    return CRF(c2=max(C2S, key=held_out_accuracy) if tune else C2)


def main(folder: Path, skip_peer: bool = False, tune: bool = False, every: int = 1) -> dict:
    parts = [load_chunks(folder, part)[::every] for part in ("train", "test")]
    X, X_test = ([features(sentence) for sentence in part] for part in parts)
    y, y_test = ([[token[2] for token in sentence] for sentence in part] for part in parts)
    tagger = pp.SequenceTagger("BIO", alpha=ALPHA, n_jobs=1)
    tagger.fit(X[:5], y[:5])  # Keeps compilation out of the timing.
    if tune:
        tagger.set_params(alpha=tagger.set_params(alpha="cv", cv=HELD_OUT).fit(X, y).alpha_)
    models = {f"polyproj, alpha={tagger.alpha:.2g}": tagger}
    if not skip_peer:
        peer = crfsuite(X, y, tune)
        models[f"CRFsuite, c2={peer.c2:g}"] = peer

    print("model                     chunk F1   invalid sentences   CPU seconds")
    results = {}
    for name, model in models.items():
        start = time.process_time()
        model.fit(X, y)
        seconds, predicted = time.process_time() - start, model.predict(X_test)
        f1, invalid = chunk_f1(y_test, predicted), sum(not is_valid(tags) for tags in predicted)
        print(f"{name:<26}{f1:>8.2f}{invalid:>20}{seconds:>14.1f}", flush=True)
        results[name] = f1, invalid
    return results


if __name__ == "__main__":
    flags = {"skip_peer": "leave out CRFsuite", "tune": "choose both penalties on held-out data"}
    main(**command_line(__doc__, **flags))
