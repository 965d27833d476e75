"""Read handwritten words with a chain model: train on fold 1, and test on the other nine."""

from pathlib import Path

from datasets import data_folder, load_words

import polyproj as pp


def main(folder: Path, every: int = 1, alpha: float | str = "cv") -> dict[str, float]:
    """Compare the losses. A quick run takes `every` n-th word, and one `alpha`."""
    words = load_words(folder)[::every]
    X, y, _ = zip(*(word for word in words if word.fold == 1), strict=True)
    X_test, y_test, _ = zip(*(word for word in words if word.fold != 1), strict=True)

    print("loss          alpha   test letters right")
    shares = {}
    for surrogate in ("projection", "crf"):
        tagger = pp.SequenceTagger(surrogate=surrogate, alpha=alpha).fit(X, y)
        shares[surrogate] = tagger.score(X_test, y_test)
        print(f"{surrogate:<12}{tagger.alpha_:>7.2g}{shares[surrogate]:>21.1%}", flush=True)
    return shares


if __name__ == "__main__":
    main(data_folder(__doc__))
