"""One config's data and one model, with the steps that ``collect_evidence`` takes on them."""

from __future__ import annotations

from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence

from mmengine.dist import is_main_process

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import POSTERIOR_FILE, Posterior
from a2e2_mm.evidence.records import Evidence, Run
from a2e2_mm.labels.gsd import read_gsd
from a2e2_mm.labels.names import as_classes
from a2e2_mm.measure.measurements import reference_indices
from a2e2_mm.plugin.data.datasets import annotations_of, build_dataset, distinct_items
from a2e2_mm.plugin.inheritance import config_source
from a2e2_mm.plugin.model.fitting import find_classifier, fingerprint, fit_posterior
from a2e2_mm.plugin.model.heads import Classifier, UnreadableHead
from a2e2_mm.plugin.model.recorder import ImageEvidence, Recorder, assemble
from a2e2_mm.plugin.runtime.checkpoint import check_classes
from a2e2_mm.plugin.runtime.isolation import private_randomness
from a2e2_mm.plugin.runtime.loading import checkpoint_name
from a2e2_mm.plugin.runtime.ranks import agreed, gathered, on_main_rank
from a2e2_mm.settings import PathLike, Settings


def run_at(config: Any, epoch: int, iteration: int, checkpoint: PathLike | None = None) -> Run:
    """The step is the epoch, unless the config trains or logs by iteration."""
    loop = config.get("train_cfg") or {}
    logger = config.get("default_hooks", {}).get("logger") or {}
    by_epoch = "max_iters" not in loop and logger.get("log_metric_by_epoch", True)
    name = checkpoint_name(checkpoint) if checkpoint else None
    return Run(step=epoch if by_epoch else iteration, iterations=iteration, checkpoint=name)


class Examination:
    """Making one reads the labels and checks the settings, so bad input fails before long work."""

    def __init__(
        self, config: Any, settings: Settings, split: str | None, say: Callable[[str], None]
    ) -> None:
        self.config, self.split, self.say = config, split, say
        wanted = ("train", "val", "test") if split == "test" else ("train", "val")
        names = [name for name in wanted if name == split or config.get(f"{name}_dataloader")]
        with private_randomness():
            self.source = config_source(config)  # Now, since its file may change in a training.
            self.datasets = {name: build_dataset(config, name) for name in names}
        self.items = {name: distinct_items(dataset) for name, dataset in self.datasets.items()}
        pipelines = str([config[f"{name}_dataloader"] for name in names])
        self.annotations = annotations_of(self.items, "ConvertMask2BoxType" in pipelines)
        if split and split not in self.annotations.split[self.annotations.image]:
            raise A2E2Error(f"The {split} split has no labels, so nothing can be judged on it.")
        self.settings = replace(settings, gsd=read_gsd(settings.gsd, self.annotations))
        reference_indices(Evidence(self.annotations, settings))
        self.classifier: Classifier | None = None
        self.posterior: Posterior | None = None
        self.no_posterior: str | None = "the model was not examined, which takes A2E2Hook"

    def examine(self, model: Any) -> Examination:
        """Find the layer to put a posterior on, or the reason that there can be none."""
        listed = next(chain(*self.items.values())).labels.metainfo["classes"]
        check_classes(getattr(model, "dataset_meta", {}), as_classes(listed))
        self.classifier, self.no_posterior = None, "it was switched off"
        if not self.settings.posterior:
            return self
        try:
            classifier = find_classifier(model)
        except UnreadableHead as error:
            self.no_posterior = str(error)
            return self
        if "train" not in self.items:
            self.no_posterior = "the config has no train_dataloader to fit it on"
        elif classifier.classes != len(self.annotations.classes):
            self.no_posterior = "the head has other classes than those that are scored"
        else:
            self.classifier, self.no_posterior = classifier, "its fit failed, as the log says"
        return self

    def fit(self, folders: Iterable[Path] = ()) -> None:
        """Take a posterior of these very weights from one of ``folders``, or fit one."""
        self.posterior = None
        if (classifier := self.classifier) is None:
            return
        own = agreed(
            lambda: self._saved_posterior(classifier, folders) if is_main_process() else None
        )
        # The other ranks need only what scores their detections.
        shared = on_main_rank(lambda: own and replace(own, objects=None, train_detections=None))
        self.posterior = own or shared or agreed(lambda: self._fitted(classifier))

    def _fitted(self, classifier: Classifier) -> Posterior | None:
        loader = self.config.train_dataloader
        loading = loader.get("num_workers", 0), loader.get("batch_size", 1)
        try:
            return fit_posterior(
                classifier, self.items["train"], self.annotations, self.settings, *loading
            )
        except UnreadableHead as error:
            self.no_posterior = str(error)
            return None

    def _saved_posterior(self, classifier: Classifier, folders: Iterable[Path]) -> Posterior | None:
        paths = [path for folder in folders if (path := folder / POSTERIOR_FILE).is_file()]
        tie = fingerprint(classifier.model, self.annotations, self.settings) if paths else ""
        for path in dict.fromkeys(paths):
            try:
                posterior = Posterior.load(path)
            except A2E2Error as error:
                self.say(f"A saved posterior is not used: {error}")
                continue
            if posterior.fingerprint == tie:
                self.say(f"Reusing the posterior in {path}.")
                return posterior
            self.say(f"{path} is of other weights, labels or settings, and is not used.")
        return None

    def recorder(self) -> Recorder:
        """One on every rank, or on none."""
        of = self.classifier, self.posterior, self.annotations, self.split
        with ExitStack() as undo:
            recorder = agreed(lambda: undo.enter_context(closing(Recorder(*of))))
            undo.pop_all()
        return recorder

    def gathered_evidence(self, recorder: Recorder, run: Run) -> Evidence | None:
        """What all ranks recorded, on the main rank."""
        shares = gathered(recorder.images)
        return agreed(lambda: self.evidence(list(chain(*shares)), run) if shares else None)

    def evidence(self, recorded: Sequence[ImageEvidence], run: Run) -> Evidence:
        fit = self.posterior.fit if self.posterior else None
        run = replace(run, split=self.split, no_posterior=None if fit else self.no_posterior)
        run = replace(run, config=run.config or self.source)
        return assemble(Evidence(self.annotations, self.settings, run), recorded, self.posterior)
