"""Finds the trials that a protocol or a table marks as practice, which analyses leave out."""

import re
from typing import Any

import numpy as np
import pandas as pd

from trialrig.analysis.fits.columns import cell_text
from trialrig.formats.tables import MISSING
from trialrig.formats.wording import first_few

_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no", *MISSING}
_FLAGS = ("practice", "is_practice")
_PHASES = ("part", "phase", "block", "block_type", "task", "trial_type")
# Such as `Practice 2` or `practiceTrials`. But `retrieval_practice` may be what a study is about.
_PRACTICE = re.compile(r"practi[cs]e([\W_]*(trial|block|phase|loop)s?)?[\W_\d]*", re.IGNORECASE)
_DOUBTFUL = re.compile(r"practi[cs]e", re.IGNORECASE)


def without_practice(trials: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The other trials, and sentences that say what was left out and what was kept, or ""."""
    practice, marks, doubts = np.zeros(len(trials), bool), [], []
    for name, cells in trials.items():
        for mark, certain, rows in _marks(cells, str(name)):
            if certain:
                practice |= rows
                marks.append(mark)
            else:
                doubts.append((mark, rows))
    doubtful = [mark for mark, rows in doubts if (rows & ~practice).any()]
    said = []
    lost = sorted({*trials.subject[practice].unique()} - {*trials.subject[~practice].unique()})
    if practice.all():
        said.append("These results are of practice trials, because there are no other trials.")
    elif len(lost) == trials.subject[practice].nunique() > 0:
        # No subject has both kinds, so the column may name the study's groups.
        doubtful = marks + doubtful
    elif practice.any():
        said.append(
            f"Practice trials are left out: {practice.sum():,} of {len(trials):,} trials. "
            f"They have {first_few(marks)}. To keep them, add --with-practice."
        )
        if lost:
            said.append(f"These subjects have no other trials: {first_few(lost)}.")
        trials = trials[~practice]
    if doubtful:
        said.append(
            f"Trials with {first_few(doubtful)} are analysed. "
            "If they are only practice, leave them out with --where."
        )
    return trials, " ".join(said)


def _marks(cells: "pd.Series[Any]", name: str) -> list[tuple[str, bool, Any]]:
    """Each sign of practice in a column: in words, whether it is certain, and its rows."""
    loop, _, ending = name.rpartition(".")  # PsychoPy numbers the trials of each loop
    if ending.lower() == "thisn" and _DOUBTFUL.search(loop) and cells.notna().any():
        return [(f"a value in {name}", bool(_PRACTICE.fullmatch(loop)), cells.notna().to_numpy())]
    if name not in (*_PHASES, *_FLAGS):
        return []
    codes, values = pd.factorize(cells)
    words = [cell_text(value).strip() for value in values]
    # A column `practice` with other values, such as days of practice, is a variable of the study.
    is_flag = name in _FLAGS and {word.lower() for word in words} <= _YES | _NO
    return [
        (f"{name}={word[:40]}", is_flag or bool(_PRACTICE.fullmatch(word)), codes == code)
        for code, word in enumerate(words)
        if (word.lower() in _YES if is_flag else _DOUBTFUL.search(word))
    ]
