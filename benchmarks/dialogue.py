"""State tracking with one domain left out. Each result is kept in --results, and not run again."""

import json
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.data import parser
from benchmarks.scoring import print_table, spread
from kpt import StateTracker, Training, read_dialogues
from kpt.dialogue.corpus import Dialogue, only, slots_of
from kpt.dialogue.metrics import score
from kpt.dialogue.protocol import draw, leave_out, plot_curves
from kpt.dialogue.tracker import MODEL
from kpt.models.hardware import DTYPES, choose_device, choose_precision

DOMAINS = ["hotel", "restaurant", "train", "attraction", "taxi"]
SERVICE = "RentalCars_3"
METHODS = {"D-REPTILE": "reptile", "Pooled": "pooled", "No source training": None}
TEST_DIALOGUES, STEPS, SHORT_STEPS = 100, 800, 200
JOINT, ACTIVE = "joint_goal_accuracy", "active_slot_accuracy"


class Case(NamedTuple):
    domain: str
    method: str | None
    steps: int = STEPS
    source: str = "multiwoz"
    model: str = MODEL
    k: int = 5
    sampling: str = "proportional"


class Runs:
    def __init__(self, data: Path, results: Path) -> None:
        self.data, self.results = data / "dialogue", results
        results.mkdir(parents=True, exist_ok=True)
        self.read = cache(self._read)

    def _read(self, part: str) -> list[Dialogue]:
        if part.startswith("sgd"):
            return read_dialogues(self.data / part)
        schema = self.data / "multiwoz22" / "schema.json"
        return only(read_dialogues(self.data / "multiwoz21" / f"{part}.json.gz", schema), DOMAINS)

    def split(self, domain: str) -> tuple[list[Dialogue], list[Dialogue]]:
        """The dialogues that shots are drawn from, and those that are scored."""
        if domain == SERVICE:
            own = draw(own := only(self.read("sgd/test"), domain), len(own), seed=0)
            return own[TEST_DIALOGUES:], own[:TEST_DIALOGUES]
        return only(self.read("val"), domain), only(self.read("test"), domain)[:TEST_DIALOGUES]

    def source(self, case: Case) -> list[Dialogue]:
        if case.source == "multiwoz":
            return leave_out(self.read("val"), case.domain)
        dialogues = self.read("sgd/train")
        # Sister services, such as RentalCars_1, would make the domain a seen one.
        family = case.domain.partition("_")[0].lower()
        return only(
            dialogues,
            {s.domain for s in slots_of(dialogues) if not s.domain.lower().startswith(family)},
        )

    def scores(self, case: Case, shots: int, draws: int = 2) -> list[dict[str, Any]]:
        if not (shots or case.method):
            return []
        return [
            self._kept((*case, shots, seed), lambda seed=seed: self._score(case, shots, seed))
            for seed in range(draws if shots else 1)
        ]

    def minutes(self, case: Case) -> float:
        def train() -> float:
            source, start = self.source(case), time.perf_counter()
            training = Training(case.steps, method=case.method, k=case.k, sampling=case.sampling)
            StateTracker(model=case.model).meta_fit(source, training).save(self._path(case))
            return (time.perf_counter() - start) / 60

        return self._kept(case, train)

    def no_value(self, domain: str) -> float:
        _, test = self.split(domain)
        return (
            100
            * score(
                [[{}] * len(each.turns) for each in test], test, test[0].slots
            ).joint_goal_accuracy
        )

    def _score(self, case: Case, shots: int, seed: int) -> dict[str, Any]:
        pool, test = self.split(case.domain)
        if case.method:
            self.minutes(case)
            tracker = StateTracker.load(self._path(case), test[0].slots)
        else:
            tracker = StateTracker(test[0].slots, case.model)
        if shots:
            tracker.fit(draw(pool, shots, seed))
        return tracker.evaluate(test).summary(slots_of(self.source(case)))

    def _path(self, key: Sequence[Any]) -> Path:
        return self.results / "-".join(map(str, key)).replace("/", "_")

    def _kept(self, key: Sequence[Any], compute: Callable[[], Any]) -> Any:
        path = Path(f"{self._path(key)}.json")
        if not path.exists():
            path.write_text(json.dumps(compute()))
        return json.loads(path.read_text())


def shown(summaries: Sequence[Any], metric: str = JOINT) -> str | None:
    return spread([100 * each[metric] for each in summaries]) if summaries else None


def domains(runs: Runs) -> None:
    def average(domain: str, method: str | None, shots: int, metric: str) -> float:
        return 100 * fmean(each[metric] for each in runs.scores(Case(domain, method), shots))

    cases = [(name, shots) for shots in (0, 32) for name in METHODS if shots or METHODS[name]]
    for metric in (JOINT, ACTIVE):
        print_table(
            [metric, "No value", *(f"{name}, {shots}" for name, shots in cases)],
            (
                [
                    d,
                    runs.no_value(d) * (metric == JOINT),
                    *(average(d, METHODS[n], s, metric) for n, s in cases),
                ]
                for d in DOMAINS
            ),
            mean=True,
        )
    pairs = [
        zip(*(runs.scores(Case(d, m), 32) for m in ("reptile", "pooled")), strict=True)
        for d in DOMAINS
    ]
    leads = [100 * (ours[JOINT] - theirs[JOINT]) for own in pairs for ours, theirs in own]
    ahead = sum(each > 0 for each in leads)
    print(f"\nD-REPTILE less pooled at 32: {spread(leads)}; ahead in {ahead} of {len(leads)}")
    minutes = max(runs.minutes(Case(d, m)) for d in DOMAINS for m in ("reptile", "pooled"))
    print(f"Source training took at most {minutes:.1f} minutes")
    kinds = ["categorical", "extractive", "shared", "unique"]

    def by_kind(method: str | None, shots: int, kind: str) -> float:
        own = ([s[kind] for s in runs.scores(Case(d, method), shots)] for d in DOMAINS)
        return 100 * fmean(each[ACTIVE] for draws in own for each in draws if each)

    print_table(
        [ACTIVE, *kinds],
        ([f"{n}, {s}", *(by_kind(METHODS[n], s, kind) for kind in kinds)] for n, s in cases),
    )


def curve(runs: Runs) -> None:
    counts = [0, 2, 8, 16, 32]
    found = {
        name: {n: runs.scores(Case("restaurant", m), n, 3) for n in counts}
        for name, m in METHODS.items()
    }
    print_table(
        ["restaurant", *counts], ([name, *map(shown, own.values())] for name, own in found.items())
    )
    curves = {
        name: {n: [s[JOINT] for s in draws] for n, draws in own.items() if draws}
        for name, own in found.items()
    }
    plot_curves(curves, runs.results / "dialogue-curve.png")


def compare(runs: Runs, title: str, cases: dict[str, Case], draws: int) -> None:
    print_table(
        [title, "Joint, 0", "Active, 0", "Joint, 32", "Active, 32"],
        (
            [
                name,
                *(
                    shown(runs.scores(case, shots, draws), each)
                    for shots in (0, 32)
                    for each in (JOINT, ACTIVE)
                ),
            ]
            for name, case in cases.items()
        ),
    )


def service(runs: Runs) -> None:
    cases = {
        name: Case(SERVICE, method, 2 * SHORT_STEPS, "sgd") for name, method in METHODS.items()
    }
    compare(runs, f"{SERVICE} (no value: {runs.no_value(SERVICE):.1f})", cases, draws=2)


def settings(runs: Runs) -> None:
    short = Case("attraction", "reptile", SHORT_STEPS)
    cases = {
        "D-REPTILE, k = 1": short._replace(k=1),
        "D-REPTILE, k = 5": short,
        "D-REPTILE, k = 10": short._replace(k=10),
        "D-REPTILE, uniform sampling": short._replace(sampling="uniform"),
        "D-REPTILE, SGD as the source": short._replace(source="sgd"),
        "Pooled": short._replace(method="pooled"),
        "Pooled, SGD as the source": short._replace(method="pooled", source="sgd"),
    }
    compare(runs, short.domain, cases, draws=1)


def starts(runs: Runs) -> None:
    short = Case("attraction", "pooled", SHORT_STEPS // 2)
    models = [
        "distilbert/distilbert-base-cased-distilled-squad",
        "distilbert/distilbert-base-cased",
    ]
    compare(runs, short.domain, {model: short._replace(model=model) for model in models}, draws=1)


def speed(runs: Runs) -> None:
    """Against only the encoder's work in a reader that takes one pass a slot, in sorted batches."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(
        MODEL, dtype=DTYPES[choose_precision("auto", choose_device("cpu"))]
    )

    @torch.inference_mode()
    def a_pass_a_slot(dialogue: Dialogue, ends: Sequence[int]) -> None:
        questions = [slot.description for slot in dialogue.slots]
        for end in ends:
            text = " ".join(f"{turn.system} {turn.user}" for turn in dialogue.turns[:end])
            model(
                **tokenizer(
                    questions,
                    [text] * len(questions),
                    truncation="only_second",
                    padding=True,
                    return_tensors="pt",
                )
            )

    def rate(run: Callable[[Dialogue], object], dialogues: Sequence[Dialogue]) -> float:
        run(dialogues[0])
        start = time.perf_counter()
        for dialogue in dialogues:
            run(dialogue)
        return len(dialogues) / (time.perf_counter() - start)

    def row(domain: str) -> list[Any]:
        pool, test = runs.split(domain)
        tracker, test = StateTracker().fit(pool[:1], Training(steps=1, k=1, m=1)), test[:15]
        ours = rate(lambda each: tracker.track([each]), test)
        every = rate(lambda each: a_pass_a_slot(each, range(1, len(each.turns) + 1)), test)
        last = rate(lambda each: a_pass_a_slot(each, [len(each.turns)]), test)
        return [domain, ours, every, ours / every, ours / last]

    header = ["Dialogues a second", "kpt", "A pass a slot", "Ratio", "Ratio to the last turn alone"]
    print_table(header, map(row, DOMAINS), mean=True)


def main() -> None:
    parts = {each.__name__: each for each in (domains, curve, service, settings, starts, speed)}
    arguments = parser(__doc__, parts)
    arguments.add_argument("--results", type=Path, required=True, metavar="DIR")
    given = arguments.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    runs = Runs(given.data, given.results)
    for part in given.only:
        parts[part](runs)


if __name__ == "__main__":
    main()
