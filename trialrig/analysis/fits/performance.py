"""Accuracy and reaction times, overall or by any column: the analyses that serve every task."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from trialrig.analysis.estimates import Analysis, Unsupported, summary_rows
from trialrig.analysis.figures import COLORS, panels, plot_means
from trialrig.analysis.fits.columns import cell_text, numeric, quoted
from trialrig.analysis.fits.output import estimates_table
from trialrig.errors import BadInput
from trialrig.sessions.measures import SCORES

MAX_LEVELS = 5_000
_MAX_MEASURED = 20  # a column of more fractions than this is a measurement, and is binned
_KNOWN = {*SCORES, "invalid"}
_MAPPING = "To score others, add --value outcome.correct=THEIRS and --value outcome.error=THEIRS"
_HEADINGS = {
    "trials": "Trials",
    "accuracy": "Accuracy",
    "reaction_time": "Mean RT, all trials (s)",
    "median_reaction_time": "Median RT, all trials (s)",
    "reaction_time_correct": "Mean RT, correct (s)",
    "median_reaction_time_correct": "Median RT, correct (s)",
    "reaction_time_error": "Mean RT, errors (s)",
    "median_reaction_time_error": "Median RT, errors (s)",
}
_BY_OUTCOME = {
    "reaction_time_correct": ("correct", "green"),
    "reaction_time_error": ("errors", "red"),
}


def performance(trials: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """The number of trials, the accuracy and the reaction time, for each value of a column.

    Accuracy is the share of `correct` among the outcomes `correct` and `error`. Reaction times
    are in seconds: of all trials, and of correct trials and errors apart.
    """
    measures = _measures(trials)
    if measures.shape[1] == 2:
        for outcome, score in SCORES.items():
            times = measures.reaction_time.where(measures.accuracy == score)
            measures[f"reaction_time_{outcome}"] = times
    groups = measures.groupby(
        trials[by].array if by else np.full(len(trials), "all"), observed=True
    )
    terms = {"trials": groups.size().to_frame("estimate")}
    for name in measures:
        terms[name] = groups[name].agg(estimate="mean", se="sem")
        if name != "accuracy":
            terms[f"median_{name}"] = groups[name].agg(estimate="median")
    rows = pd.concat(terms, names=["term", "condition"]).reset_index()
    rows["condition"] = rows.condition.astype(object).map(cell_text)
    rows = rows.dropna(subset="estimate")[["condition", "term", "estimate", "se"]]
    outcomes = trials.outcome.dropna().unique() if "outcome" in trials and not by else ()
    if not (others := set(outcomes) - _KNOWN):
        return rows.assign(note="")
    if "accuracy" not in measures:
        rows = pd.concat([rows, pd.DataFrame({"condition": ["all"], "term": "accuracy"})])
    listed = quoted(sorted(others, key=cell_text))
    note = f"only correct and error are scored, and not the outcome {listed}. {_MAPPING}"
    return rows.assign(note=np.where(rows.term == "accuracy", note, ""))


def _measures(trials: pd.DataFrame) -> pd.DataFrame:
    measures = {}
    if "outcome" in trials:
        measures["accuracy"] = trials.outcome.map(SCORES).to_numpy(float)
    if "reaction_time" in trials and trials.reaction_time.notna().any():
        measures["reaction_time"] = numeric(trials, "reaction_time")
    measured = pd.DataFrame(measures).dropna(axis=1, how="all")
    if measured.empty:
        why = "no trial has a `reaction_time`, or an `outcome` of correct or error"
        raise Unsupported(f"{why}. {_MAPPING}" if "outcome" in trials else why)
    return measured


def _show(trials: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    measures = _measures(trials)
    if "accuracy" in measures and (unscored := measures.accuracy.isna().sum()):
        yield (
            "Trials that are neither correct nor errors are left out of the accuracy: "
            f"{unscored:,}."
        )
    figure, axes = panels("Performance", measures.shape[1])
    if "accuracy" in measures:
        who = trials.subject.to_numpy()
        day = trials.session.groupby(who).transform(lambda days: pd.factorize(days)[0] + 1)
        if day.max() > 1:
            x, unit = day, "Session"
        else:
            width = max(5, len(trials) // trials.subject.nunique() // 100 * 5)
            x, unit = (trials.groupby(who).cumcount() // width + 0.5) * width, "Trial"
        form = "band" if x.nunique() > 25 else "joined"
        plot_means(axes[0], x, measures.accuracy, who, color="blue", form=form)
        axes[0].set(xlabel=unit, ylabel="Proportion correct", ylim=(0, 1.02))
        axes[0].set_xlim(0, x.max() + x.min())
        axes[0].locator_params("x", integer=True)
    if "reaction_time" in measures:
        times = measures.reaction_time.dropna()
        span = min(0, times.min()), min(times.max(), 2 * times.quantile(0.98))
        axes[-1].stairs(*np.histogram(times, 50, span), fill=True, color=COLORS["sky"])
        beyond = (times > span[1]).sum()
        label = "Reaction time (s)" + (f"; {beyond:,} longer times are not shown" if beyond else "")
        axes[-1].set(xlabel=label, ylabel="Trials")
        axes[-1].locator_params("y", integer=True)
    yield figure
    yield from _table(fits)


def _table(fits: pd.DataFrame) -> Iterator[Any]:
    rows = summary_rows(fits)
    if fits.term.isin(list(_BY_OUTCOME)).any():  # a mean over both would follow the share of errors
        rows = rows[~rows.term.str.endswith("reaction_time")]
    return estimates_table(rows.assign(term=rows.term.map(_HEADINGS)))


OVERALL = Analysis("performance", "Performance", performance, _show, table=False)


def by_column(column: str, trials: pd.DataFrame) -> Analysis:
    """The analysis `by_<column>`, with levels that are the same for all these trials' subjects."""
    cells = trials[column].dropna()
    edges = None
    if pd.api.types.is_float_dtype(cells) and cells.nunique() > _MAX_MEASURED and any(cells % 1):
        edges = np.unique(cells.quantile(np.linspace(0, 1, 11)))
    levels = _levels(trials[column], edges).categories
    if len(levels) > MAX_LEVELS:
        raise BadInput(
            f"--by {column}: it has more than the limit of {MAX_LEVELS:,} values. "
            "Choose a column with fewer values."
        )
    fit, show = (
        partial(_fit_by, column, edges),
        partial(_show_by, column, list(map(cell_text, levels))),
    )
    return Analysis(f"by_{column}", f"By {column}", fit, show, table=False)


def _levels(cells: "pd.Series[Any]", edges: Any) -> pd.Categorical:
    if edges is not None:
        names = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
        bins = np.digitize(cells, edges[1:-1], right=True)
        named = pd.Series(np.array(names)[bins]).mask(cells.isna().to_numpy())
        return pd.Categorical(named, list(dict.fromkeys(names)))
    if pd.api.types.is_numeric_dtype(cells):
        return pd.Categorical(cells + 0)  # −0 is 0
    words = cells.map(cell_text, na_action="ignore")
    names = sorted(words.dropna().unique(), key=lambda w: (w.isdecimal() and len(w), w))
    return pd.Categorical(words, names)


def _fit_by(column: str, edges: Any, trials: pd.DataFrame) -> pd.DataFrame:
    if trials[column].isna().all():
        raise Unsupported(f"the column {column!r} is empty")
    return performance(trials.assign(_level=_levels(trials[column], edges)), "_level")


def _show_by(column: str, levels: list[str], _: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    present = set(fits.term)
    times = (
        _BY_OUTCOME if present & set(_BY_OUTCOME) else {"reaction_time": ("all trials", "black")}
    )
    drawn = {"Proportion correct": {"accuracy": ("", "blue")}, "Mean reaction time (s)": times}
    drawn = {label: terms for label, terms in drawn.items() if present & set(terms)}
    places = pd.to_numeric(pd.Series(levels, levels), errors="coerce")
    if named := places.isna().any():
        places[:] = range(len(levels))
    figure, all_axes = panels(f"Performance by {column}", len(drawn))
    form = "band" if len(levels) > 25 else "points" if named else "joined"
    for axes, (label, terms) in zip(all_axes, drawn.items(), strict=True):
        for term, (name, color) in terms.items():
            rows = fits[fits.term == term]
            look: Any = {"color": color, "label": name, "form": form}
            x, group = rows.condition.map(places), fits.subject.nunique() > 1
            plot_means(axes, x, rows.estimate, rows.subject, rows.se, group=group, **look)
        axes.set(xlabel=column, ylabel=label)
        if terms is times:
            axes.legend()
        if named:
            some = places.iloc[:: len(levels) // 13 + 1]
            slant: Any = {"rotation": 35, "ha": "right"} if len("".join(some.index)) > 36 else {}
            axes.set_xticks(some, [name[:24] for name in some.index], **slant)
            axes.set_xlim(-0.5, len(levels) - 0.5)
    yield figure
    yield from _table(fits)
