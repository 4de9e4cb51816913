"""Where a run's diagnoses go: its log, its directory and TensorBoard."""

from __future__ import annotations

import traceback
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, Callable, Sequence, TypeVar

from mmengine.logging import MMLogger

from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import EVIDENCE_FILE, Evidence, Run
from a2e2_mm.plugin.examination import Examination
from a2e2_mm.plugin.model.recorder import ImageEvidence
from a2e2_mm.plugin.runtime.isolation import private_randomness
from a2e2_mm.plugin.runtime.ranks import on_main_rank
from a2e2_mm.views import tensorboard, terminal
from a2e2_mm.views.directory import write_directory

Result = TypeVar("Result")


def survivable(what: str, work: Callable[[], Result]) -> Result | None:
    """Log a failure and go on: no diagnosis is worth a training run."""
    try:
        with private_randomness():
            return work()
    except Exception as error:
        cause = error if isinstance(error, A2E2Error) else traceback.format_exc()
        MMLogger.get_current_instance().error(f"a2e2: {what} failed, and the run goes on. {cause}")
        return None


class Publisher:
    def __init__(
        self, work_dir: Path, event_dir: Path, say: Callable[[str], None], backend: Any = None
    ) -> None:
        """``backend`` is the config's own TensorBoard backend, if it has one."""
        self.work_dir, self.event_dir, self.say, self.backend = work_dir, event_dir, say, backend
        self.diagnosis: Diagnosis | None = None  # The latest, on the main rank.
        self._pair_tags: list[tuple[str, str]] = []

    def publish(
        self, examination: Examination, recorded: Sequence[ImageEvidence], run: Run
    ) -> dict[str, float]:
        """Diagnose on the main rank, and give every rank the summary scalars."""
        return on_main_rank(lambda: self._publish(examination, examination.evidence(recorded, run)))

    def _publish(self, examination: Examination, evidence: Evidence) -> dict[str, float]:
        self.diagnosis = diagnosis = diagnose(evidence)
        self.say("\n" + terminal.as_text(diagnosis))
        quadrants = None
        if not diagnosis.running:
            folder = self._folder(evidence)
            write_directory(diagnosis, folder, examination.posterior)
            quadrants = folder / "figures" / "quadrants.png"
            self.say(f"The report is {folder / 'report.html'}")
        self._pair_tags = tensorboard.pairs_to_tag(diagnosis, self._pair_tags)
        with self._writer() as writer:
            tensorboard.write(diagnosis, writer, self._pair_tags, quadrants, self.backend is None)
        return tensorboard.summary(diagnosis)

    def _folder(self, evidence: Evidence) -> Path:
        """A test run in a training's directory leaves the diagnosis of validation in place."""
        if evidence.run.split == "test" and (self.work_dir / EVIDENCE_FILE).exists():
            earlier = survivable(
                "Reading the earlier evidence", lambda: Evidence.load(self.work_dir)
            )
            if earlier is None or earlier.run.split != "test":
                return self.work_dir / "test"
        return self.work_dir

    def _writer(self) -> Any:
        if self.backend is not None:
            return nullcontext(self.backend.experiment)
        from torch.utils.tensorboard import SummaryWriter

        # With the default queue of ten, most scalars would wait for the writing thread.
        return closing(SummaryWriter(str(self.event_dir), max_queue=1000))
