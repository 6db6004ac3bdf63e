"""Every command's arguments. This file imports nothing heavy, so that --help answers at once."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any, NoReturn

from kpt import __version__
from kpt.tables.table import FORMATS


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kpt: error: {message}; see `{self.prog} --help`.\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="kpt", description="Label texts from class names alone, or from a few labels."
    )
    parser.add_argument("--version", action="version", version=f"kpt {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    classify = _command(
        commands, "classify", "labelling:classify", "add a prediction to each row of a file"
    )
    _add(classify, _file, _classes, _labels, _output, _fast, _models, _reading)

    fit = _command(commands, "fit", "labelling:fit", "fit a classifier on a file and save it")
    fit.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    fit.add_argument(
        "--include-models", action="store_true", help="so that it loads with no network"
    )
    _add(fit, _file, _classes, _labels, _fast, _models, _reading)

    predict = _command(
        commands, "predict", "labelling:predict", "label a file with a saved classifier"
    )
    predict.add_argument("classifier", type=Path, metavar="DIR")
    _add(predict, _file, _output, _fast, _running, _reading)

    export = _command(commands, "export", "labelling:export", "write a saved classifier as ONNX")
    export.add_argument("classifier", type=Path, metavar="DIR")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    export.add_argument("--student", action="store_true", help="the student from `kpt fit --fast`")

    evaluate = _command(
        commands, "evaluate", "evaluation:evaluate", "score against a file's labels"
    )
    evaluate.add_argument("--classifier", type=Path, metavar="DIR", help="score a saved classifier")
    evaluate.add_argument(
        "--shots",
        type=_positive,
        metavar="K",
        help="fit on K labels a class, from --train or else FILE",
    )
    evaluate.add_argument(
        "--seeds", type=_positive, default=3, metavar="N", help="draws of shots (default 3)"
    )
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    _add(evaluate, _file, _classes, _labels, _report, _models, _reading)

    words = _command(commands, "words", "words:words", "show the label words of some classes")
    words.add_argument("names", nargs="*", metavar="NAME")
    words.add_argument(
        "--texts", dest="file", metavar="FILE", help="refine the words on these texts"
    )
    words.add_argument(
        "--all", action="store_true", help="list every word, with its source and weight"
    )
    words.add_argument(
        "-o", "--output", type=Path, help="write a YAML file to edit, for --label-words"
    )
    _add(words, _classes, _models, _reading)

    suggest = _command(commands, "suggest", "review:suggest", "choose the texts to label next")
    suggest.add_argument("-n", "--count", type=_positive, default=40, help="default 40")
    suggest.add_argument("-o", "--output", type=Path, help="the sheet to fill in, for --train")
    _add(suggest, _file, _classes, _labels, _models, _reading)

    audit = _command(
        commands,
        "audit",
        "review:audit",
        "draw a random sheet to label, then judge the predictions by it",
    )
    audit.add_argument("-n", "--count", type=_positive, default=100, help="default 100")
    audit.add_argument("-o", "--output", type=Path, help="the sheet to fill in")
    audit.add_argument(
        "--answers", metavar="FILE", help="the sheet, once its true_label column is filled in"
    )
    audit.add_argument("--prediction-column", default="prediction", metavar="NAME")
    audit.add_argument("--seed", type=int, default=0)
    audit.add_argument("--json", action="store_true", help="print the estimates as JSON")
    _add(audit, _file, _reading)

    demos = _command(commands, "demos", "demos:demos", "choose demonstrations from solved examples")
    _add(demos, _file, _demonstrations, _endpoint, _running, _reading)

    _dialogue_commands(commands)

    lexicon = commands.add_parser("lexicon", help="import ConceptNet")
    actions = lexicon.add_subparsers(required=True, metavar="ACTION")
    importing = _command(
        actions, "import", "words:import_lexicon", "index ConceptNet, for --conceptnet"
    )
    importing.add_argument(
        "source", type=Path, help="the official dump, a conceptnet-lite database or an edge list"
    )
    importing.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("conceptnet.index"),
        metavar="INDEX",
        help="default conceptnet.index",
    )
    importing.add_argument("--language", default="en", help="default en")
    importing.add_argument(
        "--relations", metavar="A,B", help="default: all that lead toward a class"
    )
    importing.add_argument("--min-weight", type=float, default=0.3, metavar="W", help="default 0.3")
    return parser


def _dialogue_commands(commands: Any) -> None:
    dialogue = commands.add_parser("dialogue", help="track the state of dialogues")
    actions = dialogue.add_subparsers(required=True, metavar="ACTION")

    fit = _command(actions, "fit", "dialogue:fit", "train a tracker and save it")
    fit.add_argument("files", nargs="*", metavar="FILE", help="labelled dialogues of the target")
    fit.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    _add(fit, _schema, _source_training, _hardware)

    predict = _command(actions, "predict", "dialogue:predict", "write the state after each turn")
    predict.add_argument("tracker", type=Path, metavar="DIR")
    predict.add_argument("files", nargs="+", metavar="FILE")
    predict.add_argument("-o", "--output", type=Path, help="JSON Lines; default: standard output")
    _add(predict, _schema, _hardware)

    evaluate = _command(
        actions, "evaluate", "dialogue:evaluate", "leave a domain out, learn it, and score"
    )
    add = evaluate.add_argument
    add(
        "--train",
        nargs="+",
        metavar="FILE",
        help="gives the shots; its other domains are the source",
    )
    add("--test", nargs="+", metavar="FILE", required=True)
    add("--shots", nargs="+", type=_count, metavar="N", help="target dialogues (default 32)")
    add("--draws", type=_positive, default=1, metavar="N", help="of each number of shots")
    add("--test-dialogues", type=_positive, metavar="N", help="score only the first N")
    add("--json", action="store_true", help="print the scores as JSON")
    add("--plot", type=Path, metavar="PNG", help="accuracy against the number of shots")
    _add(evaluate, _schema, _source_training, _hardware)


def _schema(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--schema", action="append", metavar="FILE", help="describes the slots; may be repeated")
    add("--domain", metavar="NAME", help="only this domain")


def _source_training(command: ArgumentParser) -> None:
    add = command.add_argument_group("source training").add_argument
    add(
        "--source",
        action="append",
        metavar="FILE",
        help="dialogues of other domains; may be repeated",
    )
    add("--source-schema", action="append", metavar="FILE")
    add("--tracker", type=Path, metavar="DIR", help="start from this saved tracker instead")
    add("--model", help="a hub name or a folder; default cross-encoder/ms-marco-MiniLM-L6-v2")
    add("--method", choices=["pooled", "reptile", "none"], help="default pooled")
    add("--steps", type=_positive, metavar="N", help="default: by the number of dialogues")
    add("-k", type=_positive, metavar="N", help="Reptile's steps on a domain (default 5)")
    add("-m", type=_positive, metavar="N", help="Reptile's domains a round (default 4)")
    add("--beta", type=float, help="Reptile's outer rate (default 1)")
    add("--sampling", choices=["proportional", "uniform"], help="default proportional")
    add("--checkpoint", type=Path, metavar="FILE", help="so that an interrupted run can continue")
    add("--seed", type=int, default=0)


def _command(commands: Any, name: str, run: str, summary: str) -> ArgumentParser:
    command: ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    command.set_defaults(run=run, label_column=None, train=None, finetune=None, report=None)
    command.add_argument(
        "-q", "--quiet", action="store_true", help="no progress, and only warnings"
    )
    return command


def _add(command: ArgumentParser, *groups: Any) -> None:
    for group in groups:
        group(command)


def _file(command: ArgumentParser) -> None:
    command.add_argument(
        "file", metavar="FILE", help="a table, one text a line, a data set, or - for standard input"
    )


def _classes(command: ArgumentParser) -> None:
    group = command.add_argument_group("classes")
    either = group.add_mutually_exclusive_group().add_argument
    either("--classes", type=split_list, metavar="A,B,C", help="names with commas between them")
    either("--classes-file", metavar="FILE", help="YAML with names, descriptions or seed words")
    add = group.add_argument
    add("--label-words", metavar="FILE", help="your own label words, as `kpt words -o` writes them")
    add("--class-shares", metavar="A=9,B=1", help="how common each class is, if you know")
    add("--multi-label", action="store_true", help="a text may have any number of classes")
    add(
        "--abstain",
        nargs="?",
        const=0.5,
        default=0.0,
        type=float,
        metavar="FIT",
        help="no prediction for a text whose fit is below this (default 0.5)",
    )
    add("--conceptnet", type=Path, metavar="INDEX", help="more words, from `kpt lexicon import`")
    add("--afinn", type=Path, metavar="FILE", help="a sentiment lexicon in VADER's place")
    add("--hu-liu", type=Path, metavar="DIR", help="a sentiment lexicon in VADER's place")


def _labels(command: ArgumentParser) -> None:
    add = command.add_argument_group("labels").add_argument
    add("--label-column", metavar="NAME", help="it may be only partly filled")
    add("--train", metavar="FILE", help="take the labels from this file")
    add("--finetune", choices=["full"], help="train the whole model, as the paper does")


def _output(command: ArgumentParser) -> None:
    command.add_argument("-o", "--output", type=Path, help="default: standard output")
    command.add_argument("--probabilities", action="store_true", help="add a column for each class")
    _report(command)


def _fast(command: ArgumentParser) -> None:
    command.add_argument(
        "--fast", action="store_true", help="let a small student label the texts that it is sure of"
    )


def _report(command: ArgumentParser) -> None:
    command.add_argument(
        "--report", type=Path, metavar="HTML", help="also write a page about the result"
    )


def _models(command: ArgumentParser) -> None:
    add = command.add_argument_group("method").add_argument
    add(
        "--method", choices=["auto", "kpt"], default="auto", help="kpt is the paper's; default auto"
    )
    add("--model", help="a hub name or a folder; default: by the language of the texts")
    add(
        "--encoders",
        nargs="*",
        metavar="MODEL",
        help="sentence encoders in place of the default ones",
    )
    add("--template", help="such as 'A {mask} news : {text}'; other fields name columns")
    add("--max-length", type=int, default=256, metavar="N", help="tokens a prompt (default 256)")
    add("--seed", type=int, default=0)
    _running(command)


def _demonstrations(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-360M", help="default %(default)s")
    add(
        "--answer-column",
        dest="label_column",
        metavar="NAME",
        help="default: answers, answer or label",
    )
    add("--task", choices=["qa", "label", "reasoning"], help="default: by the answers")
    add("--template", help="{mask} comes last, where the answer goes")
    add("--label-words", metavar="FILE", help="YAML: the words that stand for each label")
    add("--system", metavar="TEXT", help="a system prompt")
    add(
        "--kind",
        action="append",
        choices=["known", "half-known", "unknown", "random"],
        help="may be repeated",
    )
    add(
        "--order",
        default="given",
        choices=["given", "random", "alphabetical", "best-first", "best-last"],
    )
    add("--shots", type=_positive, metavar="N", help="examples in a set")
    add(
        "--candidates",
        type=_positive,
        default=1000,
        metavar="N",
        help="examples to probe (default 1000)",
    )
    add("--encoder", default="sentence-transformers/all-MiniLM-L6-v2", metavar="MODEL")
    add("--seed", type=int, default=0)
    add("--export", default="text", choices=["text", "jsonl", "messages"])
    add("-o", "--output", type=Path, help="default: standard output")
    add = command.add_argument_group("comparing").add_argument
    add("--compare", metavar="FILE", help="score each kind on these held-out queries")
    add("--sets", type=_positive, default=4, metavar="N", help="of each kind (default 4)")
    add("--retrieve", action="store_true", help="give each query its nearest examples of the kind")
    add("--current", metavar="FILE", help="your present demonstrations, to score beside the kinds")
    add("--metric", choices=["f1", "overlap", "exact", "accuracy"])
    add("--study", choices=["orders", "single-answers"], help="compare these in place of the kinds")
    add("--plot", type=Path, metavar="PNG")


def _endpoint(command: ArgumentParser) -> None:
    add = command.add_argument_group("a model on a server").add_argument
    add("--endpoint", metavar="URL", help="OpenAI-compatible; a key is read from KPT_API_KEY")
    add("--completions", action="store_true", help="send plain text, not chat messages")
    add("--concurrency", type=_positive, default=4, metavar="N", help="default 4")
    add("--max-requests", type=_positive, metavar="N", help="refuse a job that may take more")
    add("--dry-run", action="store_true", help="only count the requests")


def _hardware(command: ArgumentParser) -> Any:
    add = command.add_argument_group("running").add_argument
    add("--precision", choices=["auto", "fp32", "bf16", "fp16", "int8"])
    add("--device", help="cpu, cuda or mps; default: the fastest present")
    return add


def _running(command: ArgumentParser) -> None:
    _hardware(command)(
        "--cache",
        type=Path,
        metavar="DIR",
        help="keep model outputs here, so that reruns take seconds",
    )


def _reading(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading files").add_argument
    add(
        "--text-column",
        action="append",
        default=[],
        metavar="NAME",
        help="repeat it to join several",
    )
    add("--format", choices=[*FORMATS, "datasets"], help="default: by the file's ending")
    add("--encoding", help="default: detected")
    add("--delimiter", type=_character, help="default: detected")
    add("--sheet", metavar="NAME", help="of an .xlsx file")
    add("--split", metavar="NAME", help="of a data set")
    add("--subset", metavar="NAME", help="of a data set that has several")


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.replace("，", ",").split(",") if item.strip()]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1 up, but got {text!r}")
    return int(text)


def _count(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _character(text: str) -> str:
    character = "\t" if text in ("\\t", "tab") else text
    if len(character) != 1 or character in '"\r\n':
        raise ArgumentTypeError(f"expected one character, or 'tab', but got {text!r}")
    return character
