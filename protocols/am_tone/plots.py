"""What the page shows of each analysis. Each function takes all rats' trials and estimates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtr

from trialrig import COLORS, GROUP, guide, panels, plot_means, shown

from .curves import LONGEST_RUN, PATTERNS, by_outcome
from .glm import LAGS, TRANSITIONS
from .history import AFTER, History

BLOCKS = {"repeating": "blue", "alternating": "red"}
OUTCOMES = {"after_correct": "orange", "after_error": "black"}
_LEVELS = 15  # evidence with more values than this is binned


def words(name: str) -> str:
    return name.replace("_", " ").replace("-", "−" if name[0] in "rT" else "-")


def _color(block: str, blocks: Any) -> str:
    """The paper's two types of block have their own colours, and others take what is left."""
    others = [name for name in blocks if name not in BLOCKS]
    spare = dict(zip(others, ["black", "green", "purple", "orange", "sky"], strict=False))
    return (BLOCKS | spare).get(block, "black")


def _plot(axes: Axes, rows: pd.DataFrame, x: Any, **look: Any) -> None:
    plot_means(axes, x, rows.estimate, rows.subject, rows.se, **look)


def _several(fits: pd.DataFrame) -> bool:
    return fits.subject.nunique() > 1


def _legend(axes: Axes, **place: Any) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(**place)


def draw_curve(axes: Axes, x: Any, chose: Any, who: Any, fit: pd.DataFrame, **look: Any) -> None:
    """The shares of a choice as points, and the mean of the rats' fitted curves as a line."""
    if not len(x):
        return
    if len(np.unique(x)) > _LEVELS:
        x = pd.Series(x).groupby(pd.qcut(x, 9, labels=False, duplicates="drop")).transform("mean")
    plot_means(axes, x, chose, who, form="points", **look)
    terms = fit[fit.subject != GROUP].pivot(index="subject", columns="term", values="estimate")
    if len(terms := terms.dropna()):
        grid = np.linspace(x.min(), x.max(), 60)
        curves = ndtr(np.outer(grid, terms.sensitivity) + terms.bias.to_numpy())
        alone = len(terms) == 1 and look.get("group")  # one rat's curve is not the group's
        faint: Any = {"alpha": 0.22, "linewidth": 0.7} if alone else {}
        axes.plot(grid, curves.mean(axis=1), color=COLORS[look["color"]], **faint)
    axes.set_ylim(-0.02, 1.02)


def psychometric_axes(axes: Axes, trials: pd.DataFrame, fits: pd.DataFrame, by_block: bool) -> None:
    history, who = History(trials), trials.subject.to_numpy()
    conditions = history.blocks if by_block else {"all": True}
    for condition, among in conditions.items():
        some = history.answered & among
        look = {"color": _color(condition, conditions), "label": condition if by_block else None}
        x, chose = history.evidence[some], history.choice[some] > 0
        rows = fits[fits.condition == condition]
        draw_curve(axes, x, chose, who[some], rows, group=_several(trials), **look)
    guide(axes, 0.5)
    axes.set(xlabel="Evidence for right", ylabel="P(right)")
    _legend(axes, loc="upper left")


def psychometric(trials: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "How the choice depends on the sound. Lines are probit fits. A rat's standard errors are "
        "the SD of 1,000 bootstrap fits."
    )
    titles = ["All trials", "By block"] if fits.condition.nunique() > 2 else ["All trials"]
    figure, axes = panels("Psychometric curve", len(titles), sharey=True)
    for each, title in zip(axes, titles, strict=True):
        psychometric_axes(each, trials, fits, by_block=title == "By block")
        each.set_title(title)
        each.label_outer()
    yield figure


def repeating(trials: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "How often the rat repeats its last choice, against the evidence for repeating. A curve "
        "above 0.5 at no evidence is a bias to repeat, and one below is a bias to alternate."
    )
    history, who = History(trials), trials.subject.to_numpy()
    figure, axes = panels("Repeating curves", 3, width_ratios=[1, 1, 0.9])
    x, repeated = history.evidence * history.previous, history.choice == history.previous
    for condition, some in by_outcome(history):
        outcome, _, block = condition.partition("/")
        if block or not history.blocks:
            look = {"color": _color(block, history.blocks), "label": block or None}
            rows, at = fits[fits.condition == condition], list(AFTER).index(outcome)
            group = _several(fits)
            draw_curve(axes[at], x[some], repeated[some], who[some], rows, group=group, **look)
            bias = rows[rows.term == "bias"]
            _plot(axes[2], bias, np.full(len(bias), at), form="points", group=group, **look)
    for each, outcome in zip(axes, AFTER, strict=False):
        each.set(title=words(outcome).capitalize(), xlabel="Evidence for repeating")
        guide(each, 0.5)
    axes[0].set_ylabel("P(repeat)")
    _legend(axes[0], loc="upper left")
    axes[2].set(title="Repeating bias", ylabel="Bias (probits)", xlim=(-0.5, 1.5))
    axes[2].set_xticks([0, 1], map(words, AFTER))
    guide(axes[2])
    yield figure


def build_up(_: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "The repeating bias after a run of correct repetitions or alternations, and after the "
        "same run and then one error. Rare lengths are left out."
    )
    figure, axes = panels("Build-up and reset of the repeating bias", 2, sharey=True)
    _by_run(axes, fits, "bias")
    for each, title in zip(axes, ("After the run", "After the run and an error"), strict=True):
        each.set_title(title)
    axes[0].set_ylabel("Repeating bias (probits)")
    _legend(axes[0])
    yield figure


def _by_run(axes: list[Axes], fits: pd.DataFrame, term: str, **look: Any) -> None:
    """A term by the length of the run: after it on the first axes, and after an error too."""
    for each, outcome in zip(axes, AFTER, strict=True):
        for pattern, color in zip(PATTERNS, BLOCKS.values(), strict=True):
            rows = fits[fits.condition.str.startswith(f"{outcome}/{pattern}") & (fits.term == term)]
            lengths = [int(condition.rpartition("_")[2]) for condition in rows.condition]
            own = {"color": color, "label": pattern, "group": _several(fits)}
            _plot(each, rows, lengths, **own | look)
        each.set_xlabel("Length of the run")
        each.set_xticks(range(1, LONGEST_RUN + 1), [*range(1, LONGEST_RUN), f"{LONGEST_RUN}+"])
        guide(each)


def model_bias(_: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    spread = "Across rats, these are medians with quartiles. " if _several(fits) else ""
    yield (
        "Each rat's fitted model was simulated on that rat's own sounds. Lines are the model's "
        "repeating bias, and points are the rat's. The lateral and the transition part are the "
        f"model's bias when only that memory acts on the choice. {spread}The lower row follows "
        "the same runs and one error."
    )
    figure, axes = panels("The fitted model's repeating bias", 3, 2, 2.8, sharex=True, sharey=True)
    titles = {"model": "Model and rat", "lateral": "Lateral part", "transition": "Transition part"}
    for at, (term, title) in enumerate(titles.items()):
        _by_run(axes[at::3], fits, term, form="band", quartiles=True)
        axes[at].set_title(title)
    _by_run(axes[::3], fits, "rat", form="points", label=None, quartiles=True)
    axes[0].set_ylabel("Bias after the run (probits)")
    axes[3].set_ylabel("Bias after an error (probits)")
    for each in axes:
        each.label_outer()
    _legend(axes[1])
    yield figure


def intervals(_: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "The repeating bias by the time from the last answer to this sound. Each rat's intervals "
        "are divided into quarters, and a quarter is drawn at its median."
    )
    fits = fits[fits.subject != GROUP]
    parts = fits.condition.str.extract(r"^(\w+)/(.*)/(interval|timeout)_(.*)$")
    fits = fits.assign(outcome=parts[0], block=parts[1], kind=parts[2])
    seconds = fits[fits.term == "seconds"].groupby("condition").estimate.median()
    groups = list(fits[fits.term == "bias"].groupby(["kind", "outcome"]))
    figure, axes = panels("Repeating bias by the interval", len(groups), sharey=True)
    for each, ((kind, outcome), own) in zip(axes, groups, strict=True):
        for block, rows in own.groupby("block"):
            look = {"color": _color(str(block), fits.block.unique()), "label": block}
            _plot(each, rows, rows.condition.map(seconds), group=_several(fits), **look)
        each.set(title=words(str(outcome)).capitalize(), xlabel=f"{str(kind).capitalize()} (s)")
        guide(each)
    axes[0].set_ylabel("Repeating bias (probits)")
    _legend(axes[0])
    yield figure


def reaction_times(_: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "A sound is expected if its correct answer is a repetition in a repeating block, or an "
        "alternation in an alternating one."
    )
    figure, (times, gaps) = panels("Reaction times to expected and unexpected sounds", 2)
    in_ms = fits.assign(estimate=fits.estimate * 1000, se=fits.se * 1000)
    for at, (outcome, color) in enumerate(OUTCOMES.items()):
        rows = in_ms[in_ms.condition == outcome]
        x = rows.term.map({"expected": 0, "unexpected": 1}) + 0.04 * at
        look = {"color": color, "group": _several(fits)}
        _plot(times, rows, x, label=words(outcome), **look)
        _plot(gaps, rows, rows.term.map({"difference": at}), form="points", **look)
    times.set(ylabel="Reaction time (ms)", xlim=(-0.4, 1.4))
    times.set_xticks([0, 1], ["expected", "unexpected"])
    _legend(times)
    gaps.set(ylabel="Expected − unexpected (ms)", xlim=(-0.5, 1.5))
    gaps.set_xticks([0, 1], map(words, AFTER))
    guide(gaps)
    yield figure


def glm(trials: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "The weight of each predictor on the choice, in probits. r+ and r− are rewarded and "
        "unrewarded choices. A transition T is a repetition or an alternation between two trials "
        "with the outcomes that its signs show, older first. A weight whose column "
        "copies another is left out."
    )
    history = History(trials)
    heard, side = np.sum([*history.sound.values()], axis=0), history.choice * history.outcome
    if abs(heard @ side) > 0.97 * np.sqrt((heard @ heard) * (side @ side)):
        yield (
            "Here the sound has nearly the same strength on every trial, so an earlier sound "
            "nearly equals r+ minus r−. Those weights, and the first of T++, can be large and "
            "cancel each other. Do not interpret them separately."
        )
    kinds = fits.term.str.rpartition("_")
    lags = kinds[2].map({name: at for at, name in enumerate(LAGS, 1)})
    figure, axes = panels("GLM weights", 4, 2, height=2.7)
    titles = {"sound": "Earlier sounds", "r+": "Rewarded choices, r+", "r-": "Unrewarded, r−"}
    titles |= {kind: f"Transitions, {words(kind)}" for kind in TRANSITIONS}
    frames = pd.to_numeric(kinds[2].where(kinds[0] == "frame"))
    for outcome, color in OUTCOMES.items():
        own = fits.condition == outcome
        look = {"color": color, "label": words(outcome), "group": _several(fits)}
        _plot(axes[0], fits[own], frames.mask(fits.term == "evidence", 1)[own], **look)
        for each, kind in zip(axes[1:], titles, strict=True):
            _plot(each, fits[own], lags.where(kinds[0] == kind)[own], **look)
    axes[0].set_title("This sound")
    if frames.notna().any():
        axes[0].set(xlabel="Frame", xticks=frames.dropna().unique())
    else:
        axes[0].set_xticks([1], ["evidence"])
    for each, title in zip(axes[1:], titles.values(), strict=True):
        each.set(title=title, xlabel="Trials back", xlim=(0.6, len(LAGS) + 0.5))
        each.set_xticks(range(1, len(LAGS) + 1), [name.replace("-", "–") for name in LAGS])
    for first, others in ((axes[2], axes[3:4]), (axes[4], axes[5:])):
        for each in others:
            each.sharey(first)
        first.autoscale(axis="y")
    for each in axes:
        guide(each)
    for each in axes[::4]:
        each.set_ylabel("Weight")
    _legend(axes[4])
    yield figure


def transfer(_: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "How much of the transition evidence that the rat held still affects its choice after one, "
        "two or three more trials. C is a correct trial and E an error, oldest first."
    )
    runs = sorted(fits.condition.unique(), key=lambda run: (run.count("/"), run))
    places = {run: at + run.count("/") * 0.7 for at, run in enumerate(runs)}
    figure, (axes,) = panels("Transfer coefficient", width=8.7)
    for outcome, color in OUTCOMES.items():
        rows = fits[fits.condition.str.endswith(outcome.removeprefix("after_"))]
        look = {"color": color, "label": words(outcome), "group": _several(fits)}
        _plot(axes, rows, rows.condition.map(places), form="points", **look)
    initials = ["".join(outcome[0].upper() for outcome in run.split("/")) for run in runs]
    axes.set_xticks(list(places.values()), initials)
    axes.set(xlabel="Outcomes since", ylabel="Transfer coefficient")
    guide(axes)
    _legend(axes)
    yield figure


def dynamic(_: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Any]:
    yield (
        "What each outcome (C correct, E error) does to the model's memories. A gate update of −1 "
        "blocks the transition memory, and +1 lets it act on the choice."
    )
    pairs = [f"{older}_{newer}" for older in ("correct", "error") for newer in ("correct", "error")]
    drawn = {
        "Lateral update": ("lateral", ["correct", "error"]),
        "Transition update": ("transition", pairs),
        "Lateral leak": ("lateral_leak", ["correct", "error"]),
        "Transition leak": ("transition_leak", ["correct", "error"]),
        "Gate update": ("gate", ["correct", "error"]),
    }
    figure, axes = panels("The dynamic model", 5, height=2.8, width_ratios=[1, 1.6, 1, 1, 1])
    for each, (title, (stem, outcomes)) in zip(axes, drawn.items(), strict=True):
        x = fits.term.map({f"{stem}_{outcome}": at for at, outcome in enumerate(outcomes)})
        _plot(each, fits, x, color="blue", form="points")
        initials = ["".join(word[0].upper() for word in name.split("_")) for name in outcomes]
        each.set_xticks(range(len(outcomes)), initials)
        each.set(title=title, xlim=(-0.6, len(outcomes) - 0.4))
        guide(each)
    for each, lowest in zip(axes[2:], (-0.05, -0.05, -1.1), strict=True):
        each.set_ylim(lowest, 1.1)
    yield figure
    gaps = fits[(fits.subject != GROUP) & (fits.term == "difference")].estimate.dropna()
    if len(gaps):
        tally = f" on average, and below zero in {(gaps < 0).sum()} of {len(gaps)} rats"
        gap = shown(gaps.mean()) + (tally if len(gaps) > 1 else "")
        yield f"Its AIC minus the GLM's is {gap}. The lower AIC is the better fit."
