"""The ``a2e2`` command. Each subcommand passes its arguments to one function of the package."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Sequence

import a2e2_mm
from a2e2_mm.console import as_command

LABELLING_TOOLS = ("cvat", "labelme", "dota")


def main(arguments: Sequence[str] | None = None) -> None:
    with as_command():
        options = _with_overrides(vars(_parser().parse_args(arguments)))
        options.pop("run")(**options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="a2e2", description=a2e2_mm.__doc__.splitlines()[0])
    parser.add_argument("--version", action="version", version=a2e2_mm.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, job: str, needs_work_dir: bool = True) -> Any:
        # An option that is left out takes the function's own default.
        sub = commands.add_parser(
            name, help=job, description=job, argument_default=argparse.SUPPRESS
        )
        sub.set_defaults(run=run)
        default = f"work_dirs/{name}" if needs_work_dir else None
        where = f"where to write (default: {default or 'DIR'})"
        sub.add_argument("--work-dir", default=default, help=where)
        return sub

    demo = command(
        "demo",
        lambda **options: a2e2_mm.run_demo(**options),
        "Draw an airfield, train on it and diagnose.",
    )
    demo.add_argument("--epochs", type=int)

    diagnose = command("diagnose", _diagnose, "Diagnose a checkpoint.")
    _add_model_arguments(diagnose)
    diagnose.add_argument("--split", choices=("val", "test"))
    diagnose.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"))
    diagnose.add_argument("--local_rank", "--local-rank", help=argparse.SUPPRESS)
    _add_size_settings(diagnose)
    _add_verdict_settings(diagnose)
    diagnose.add_argument("--prior-precision", type=float, help="default: by marginal likelihood")
    diagnose.add_argument("--num-samples", type=int, help="M, for the sampled MI (default: 16)")
    diagnose.add_argument(
        "--max-fit-images", type=int, help="subsample beyond this (default: 1000)"
    )
    diagnose.add_argument("--seed", type=int, help="of the fit and the samples (default: 0)")
    diagnose.add_argument("--no-posterior", dest="posterior", action="store_false", help="fit none")

    job = "Forecast what more labelled objects would gain."
    forecast = command("forecast", _diagnosis("forecast_gains"), job)
    _add_model_arguments(forecast)
    forecast.add_argument("--objects", type=int, metavar="N", help="say how to spend N new labels")

    job = "Diagnose the saved detections of any model."
    evaluate = command("evaluate", _diagnosis("evaluate_detections"), job)
    evaluate.add_argument("labels", metavar="LABELS", help="of the images that were detected on")
    evaluate.add_argument(
        "results", metavar="RESULTS", help="Task1 files, out.pkl, YOLO text files or a JSON file"
    )
    evaluate.add_argument("--train-labels", metavar="PATH", help="what the model was trained on")
    evaluate.add_argument("--images", metavar="PATH", help="the folder of the images, for crops")
    evaluate.add_argument("--classes", nargs="+", metavar="NAME", help="in the model's order")
    evaluate.add_argument("--image-list", metavar="FILE", help="the images that were run, in order")
    evaluate.add_argument(
        "--ap-rule", choices=("11-point", "area", "coco"), help="default: as the tool of RESULTS"
    )
    _add_size_settings(evaluate)
    _add_verdict_settings(evaluate)

    geometry = command(
        "geometry", _diagnosis("diagnose_labels"), "Sizes and risks from labels alone."
    )
    geometry.add_argument(
        "paths", nargs="+", metavar="PATH", help="label files, or folders of them"
    )
    geometry.add_argument("--format", dest="label_format", help="where a folder holds several")
    geometry.add_argument("--classes", nargs="+", metavar="NAME", help="refuse any other name")
    _add_size_settings(geometry)

    job = "Redo verdicts and report from stored evidence."
    report = command("report", _diagnosis("rediagnose"), job, needs_work_dir=False)
    report.add_argument("run_dir", metavar="DIR")
    report.add_argument("--images", metavar="PATH", help="where the run's images are now")
    report.add_argument("--export", choices=LABELLING_TOOLS, help="the suspected labels' images")
    _add_size_settings(report)
    _add_verdict_settings(report)

    job = "Write a copy of the labels with the accepted corrections."
    correct = command("correct", lambda **options: print(a2e2_mm.correct_labels(**options)), job)
    correct.add_argument("decisions", metavar="DECISIONS", help="the CSV that the report saves")

    remedy = command("remedy", _remedy, "Write a config for each reducible verdict.")
    remedy.add_argument("run_dir", metavar="DIR")
    remedy.add_argument("--times", type=int, help="how often to repeat an image (default: 10)")
    remedy.add_argument("--images", type=int, help="how many, for a contested pair (default: 50)")
    remedy.add_argument("--split-at", nargs="+", metavar="CLASS=SIZE", help="default: estimated")
    remedy.add_argument(
        "--control-class", metavar="CLASS", help="also split this one, as a control"
    )
    remedy.add_argument("--equal-length", action="store_true", help="keep each epoch's length")

    compare = command("compare", _compare, "Did a remedy do what its verdict predicted?")
    compare.add_argument("before", metavar="BEFORE")
    compare.add_argument("after", metavar="AFTER")
    compare.add_argument("--predictions", metavar="FILE", help="default: those of AFTER's remedy")

    job = "Each detection's uncertainty on unlabelled images, and which to label next."
    predict = command("predict", _predict, job)
    _add_model_arguments(predict)
    predict.add_argument("images", nargs="+", metavar="IMAGES", help="image files, or folders")
    predict.add_argument("--diagnosis", metavar="DIR", help="pick images for its verdicts")
    predict.add_argument("--objects", type=int, metavar="N", help="how many you can label")
    predict.add_argument("--export", choices=LABELLING_TOOLS, help="write the picks for this tool")
    predict.add_argument(
        "--tile", type=int, metavar="PIXELS", help="0 never tiles (default: as validation images)"
    )
    predict.add_argument("--error-rate", type=float, help="among those accepted (default: 0.05)")
    predict.add_argument("--gsd", help="metres per pixel of IMAGES: a number or a table")
    return parser


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG")
    parser.add_argument("checkpoint", metavar="CHECKPOINT")
    parser.add_argument(
        "--cfg-options", nargs="+", metavar="KEY=VALUE", help="as for MMRotate's tools"
    )
    parser.add_argument(
        "--trust-checkpoint", action="store_true", help="let it run code as it loads"
    )


def _add_size_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gsd", help="metres per pixel: a number, a table, or a folder of DOTA labels"
    )
    parser.add_argument(
        "--reference-classes", nargs="+", metavar="NAME", help="single-type classes"
    )
    parser.add_argument("--axes", choices=("body-wing", "long-short"), help="default: detected")


def _add_verdict_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--score-threshold", type=float, help="default: 0.3")
    parser.add_argument("--iou-threshold", type=float, help="default: the metric's, or 0.5")
    parser.add_argument("--min-confusion", type=float, help="share of a class (default: 0.05)")


def _with_overrides(options: dict[str, Any]) -> dict[str, Any]:
    if "cfg_options" not in options:
        return options
    from a2e2_mm.plugin.runtime.loading import parse_overrides

    return {**options, "cfg_options": parse_overrides(options["cfg_options"])}


def _diagnose(local_rank: object = None, **options: Any) -> None:
    a2e2_mm.diagnose_checkpoint(**options)

    from a2e2_mm.plugin.runtime.ranks import finish_rank

    finish_rank()


def _predict(**options: Any) -> None:
    from a2e2_mm.views.survey import survey_text

    _show(survey_text(a2e2_mm.predict_images(**options)), options)


def _diagnosis(function: str) -> Any:
    def run(**options: Any) -> None:
        from a2e2_mm.views.terminal import as_text

        folder = Path(options.get("work_dir") or options["run_dir"])
        _show(as_text(getattr(a2e2_mm, function)(**options), folder), options)

    return run


def _remedy(split_at: Sequence[str] = (), **options: Any) -> None:
    from a2e2_mm.labels.text import number
    from a2e2_mm.views.remedies import remedies_text

    words = (word.rpartition("=") for word in split_at)
    sizes = {name: number(size, "--split-at takes CLASS=SIZE") for name, _, size in words}
    _show(remedies_text(a2e2_mm.write_remedies(split_at=sizes, **options)), options)


def _compare(**options: Any) -> None:
    from a2e2_mm.views.remedies import comparison_text

    _show(comparison_text(a2e2_mm.compare_runs(**options)), options)


def _show(text: str, options: dict[str, Any]) -> None:
    folder = Path(options.get("work_dir") or options["run_dir"])
    print(f"{text}\nThe report is {folder / 'report.html'}")
