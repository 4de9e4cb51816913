"""Where a run's diagnoses go: its log, its directory, TensorBoard and other backends."""

from __future__ import annotations

from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any, Callable

from mmengine.visualization import TensorboardVisBackend

from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.evidence.records import EVIDENCE_FILE, Evidence, Run
from a2e2_mm.plugin.runtime.ranks import on_main_rank
from a2e2_mm.staging import claim
from a2e2_mm.views import tensorboard, terminal
from a2e2_mm.views.directory import save_evidence, write_directory

SPARE_FOLDER = "a2e2"


class Publisher:
    def __init__(
        self, work_dir: Path, event_dir: Path, say: Callable[[str], None], visualizer: Any = None
    ) -> None:
        self.work_dir, self.event_dir, self.say = work_dir, event_dir, say
        backends = getattr(visualizer, "_vis_backends", {}).values()
        self.backend = next((b for b in backends if isinstance(b, TensorboardVisBackend)), None)
        self.other_backends = [backend for backend in backends if backend is not self.backend]
        self.run: Run | None = None
        self.diagnosis: Diagnosis | None = None  # The latest, on the main rank.
        self._pair_tags: list[tuple[str, str]] = []

    def publish(
        self, evidence: Evidence | None, posterior: Posterior | None, *, report: bool = True
    ) -> dict[str, float]:
        """Diagnose on the main rank, which has the evidence, and give every rank the summary.

        Without ``report`` it gives only the log's table and the curves.
        """
        return on_main_rank(lambda: self._publish(evidence, posterior, report) if evidence else {})

    def _publish(
        self, evidence: Evidence, posterior: Posterior | None, report: bool
    ) -> dict[str, float]:
        self.run, quadrants = evidence.run, None
        if folder := self._folder(evidence) if report else None:
            save_evidence(evidence, folder, posterior)
        self.diagnosis = diagnosis = diagnose(evidence)
        self.say("\n" + terminal.as_text(diagnosis, folder))
        if folder:
            write_directory(diagnosis, folder)
            quadrants = folder / "figures" / "quadrants.png"
            self.say(f"The report is {folder / 'report.html'}")
        self._pair_tags = tensorboard.pairs_to_tag(diagnosis, self._pair_tags)
        with self._writer() as writer:
            tensorboard.write(diagnosis, writer, self._pair_tags, quadrants, self.backend is None)
        for backend in self.other_backends:
            curves = tensorboard.portable_curves(diagnosis, self._pair_tags)
            backend.add_scalars(curves, evidence.run.step)
        return tensorboard.summary(diagnosis)

    def _folder(self, evidence: Evidence) -> Path:
        """Neither the user's own report nor, in a test run, that of validation is displaced."""
        folder = self.work_dir
        try:
            claim(folder, "diagnosis.json")
        except A2E2Error:
            folder /= SPARE_FOLDER
        if evidence.run.split != "test" or not (folder / EVIDENCE_FILE).exists():
            return folder
        with suppress(A2E2Error):
            if Evidence.load(folder).run.split == "test":
                return folder
        return folder / "test"

    def _writer(self) -> Any:
        if self.backend is not None:
            return nullcontext(self.backend.experiment)
        from torch.utils.tensorboard import SummaryWriter

        # With the default queue of ten, most scalars would wait for the writing thread.
        return closing(SummaryWriter(str(self.event_dir), max_queue=1000))
