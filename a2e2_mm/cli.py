"""The ``a2e2`` command. Each subcommand passes its arguments to one function of the package."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any, Sequence

import a2e2_mm
from a2e2_mm.errors import A2E2Error


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    try:
        options.pop("run")(**options)
    except (A2E2Error, OSError) as error:
        sys.exit(f"a2e2: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="a2e2", description=a2e2_mm.__doc__.splitlines()[0])
    parser.add_argument("--version", action="version", version=a2e2_mm.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, job: str, needs_work_dir: bool = True) -> Any:
        # An option that is left out takes the function's own default.
        sub = commands.add_parser(name, help=job, description=job, argument_default=argparse.SUPPRESS)
        sub.set_defaults(run=run)
        default = {"default": f"work_dirs/{name}"} if needs_work_dir else {}
        where = f"work_dirs/{name}" if needs_work_dir else "DIR"
        sub.add_argument("--work-dir", help=f"where to write (default: {where})", **default)
        return sub

    demo = command("demo", _call("run_demo"), "Draw an airfield, train on it and diagnose.")
    demo.add_argument("--epochs", type=int)

    diagnose = command("diagnose", _with_model("diagnose_checkpoint"), "Diagnose a checkpoint.")
    _add_model_arguments(diagnose)
    diagnose.add_argument("--split", choices=("val", "test"))
    diagnose.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"))
    diagnose.add_argument("--local_rank", "--local-rank", help=argparse.SUPPRESS)
    _add_size_settings(diagnose)
    _add_verdict_settings(diagnose)
    diagnose.add_argument("--prior-precision", type=float, help="default: by marginal likelihood")
    diagnose.add_argument("--num-samples", type=int, help="M, for the sampled MI (default: 16)")
    diagnose.add_argument("--max-fit-images", type=int, help="subsample beyond this (default: 1000)")
    diagnose.add_argument("--seed", type=int, help="of the fit and the samples (default: 0)")
    diagnose.add_argument("--no-posterior", dest="posterior", action="store_false", help="fit none")

    geometry = command("geometry", _shown("diagnose_labels"), "Sizes and risks from labels alone.")
    geometry.add_argument("paths", nargs="+", metavar="PATH", help="label files, or folders of them")
    geometry.add_argument("--format", dest="label_format", help="where a folder holds several")
    geometry.add_argument("--classes", nargs="+", metavar="NAME", help="refuse any other name")
    _add_size_settings(geometry)

    job = "Redo verdicts and report from stored evidence."
    report = command("report", _shown("rediagnose"), job, needs_work_dir=False)
    report.add_argument("run_dir", metavar="DIR")
    _add_size_settings(report)
    _add_verdict_settings(report)

    remedy = command("remedy", _call("write_remedies"), "Write a config for each reducible verdict.")
    remedy.add_argument("run_dir", metavar="DIR")
    remedy.add_argument("--times", type=int, help="how often to repeat an image (default: 10)")
    remedy.add_argument("--images", type=int, help="how many, for a contested pair (default: 50)")
    remedy.add_argument("--split-at", nargs="+", metavar="CLASS=SIZE", help="default: estimated")
    remedy.add_argument("--control-class", metavar="CLASS", help="also split this one, as a control")

    compare = command("compare", _call("compare_runs"), "Did a remedy do what its verdict predicted?")
    compare.add_argument("before", metavar="BEFORE")
    compare.add_argument("after", metavar="AFTER")
    compare.add_argument("--predictions", metavar="FILE", help="default: those that AFTER trained on")

    job = "Each detection's uncertainty on unlabelled images, and which to label next."
    predict = command("predict", _with_model("predict_images"), job)
    _add_model_arguments(predict)
    predict.add_argument("images", nargs="+", metavar="IMAGES", help="image files, or folders")
    predict.add_argument("--diagnosis", metavar="DIR", help="rank the images for its verdicts")
    predict.add_argument("--error-rate", type=float, help="among those not deferred (default: 0.05)")
    predict.add_argument("--gsd", help="metres per pixel of IMAGES: a number or a table")
    return parser


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG")
    parser.add_argument("checkpoint", metavar="CHECKPOINT")
    parser.add_argument("--cfg-options", nargs="+", metavar="KEY=VALUE", help="as for MMRotate's tools")
    parser.add_argument("--trust-checkpoint", action="store_true", help="let it run code as it loads")


def _add_size_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gsd", help="metres per pixel: a number, a table, or a folder of DOTA labels")
    parser.add_argument("--reference-classes", nargs="+", metavar="NAME", help="single-type classes")
    parser.add_argument("--axes", choices=("body-wing", "long-short"), help="default: detected")


def _add_verdict_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--score-threshold", type=float, help="default: 0.3")
    parser.add_argument("--iou-threshold", type=float, help="default: 0.5")
    parser.add_argument("--min-confusion", type=float, help="share of a class (default: 0.05)")


def _call(function: str) -> Any:
    return lambda **options: getattr(a2e2_mm, function)(**options)


def _with_model(function: str) -> Any:
    def run(cfg_options: Sequence[str] = (), local_rank: object = None, **options: Any) -> None:
        from a2e2_mm.plugin.loading import parse_overrides

        getattr(a2e2_mm, function)(cfg_options=parse_overrides(cfg_options), **options)

    return run


def _shown(function: str) -> Any:
    def run(**options: Any) -> None:
        from a2e2_mm.views.terminal import as_text

        print(as_text(getattr(a2e2_mm, function)(**options)))
        print(f"The report is {Path(options.get('work_dir') or options['run_dir']) / 'report.html'}")

    return run
