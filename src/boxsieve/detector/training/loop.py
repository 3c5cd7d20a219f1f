"""A training run, from its first step or from where it was stopped."""

import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from boxsieve.detector.checkpoint import load_detector, save_detector
from boxsieve.detector.model import MODEL_FILE
from boxsieve.detector.runtime import choose_device
from boxsieve.detector.training import state
from boxsieve.detector.training.batches import Batches
from boxsieve.detector.training.curves import CURVE_FILES, write_curves
from boxsieve.detector.training.learner import Learner
from boxsieve.detector.training.plan import Plan, with_card
from boxsieve.detector.training.state import STATE_FILE, Progress, Report
from boxsieve.detector.training.validation import Validation
from boxsieve.errors import InputError
from boxsieve.manifest import RESULTS_MARK
from boxsieve.output import adopt, check_free, discard
from boxsieve.synth.sources import changed_choices

RUN_FILES = (MODEL_FILE, STATE_FILE, *CURVE_FILES)
SAVE_EVERY_SECONDS = 60.0
_MAX_WORKERS = 8


class Run:
    """Trains into ``folder``. If that holds the same run unfinished, it goes on from there.

    Args:
        plan: The data and the settings.
        folder: Gets the model, the state to resume from, and the curves.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        overwrite: Start afresh, in place of whatever run the folder holds.
    """

    def __init__(
        self, plan: Plan, folder: Path, *, device: str = "auto", overwrite: bool = False
    ) -> None:
        self.plan, self.folder = plan, folder
        self.progress = Progress(
            choices=state.describe_choices(plan), keeps_last=plan.data.flatters
        )
        saved = None if overwrite else self._read_earlier()
        if saved and (folder / MODEL_FILE).exists():
            self.plan = plan = with_card(plan, load_detector(folder / MODEL_FILE).card)
        self.accelerator = Accelerator(
            cpu=choose_device(device).type == "cpu", mixed_precision="no"
        )
        if (plan.settings.batch or 0) < 2 * self.accelerator.num_processes:
            raise InputError(
                f"{self.accelerator.num_processes} processes need a --batch of twice that or more"
            )
        self.learner, self._validation = Learner(plan, self.accelerator), Validation(plan)
        if saved:
            state.restore(saved, self.learner.both, self.learner.optimizer)
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            for name in RUN_FILES if overwrite else ():
                (folder / name).unlink(missing_ok=True)
            adopt(folder / name for name in RUN_FILES)
            check_free(folder, RUN_FILES)
            (folder / RESULTS_MARK).touch()
            if not saved:
                self._save()
                for name in (MODEL_FILE, *CURVE_FILES):
                    discard(folder / name)

    def train(self, validations: int = 10, workers: int | None = None) -> Iterator[Report | None]:
        """Take the remaining steps. After each, yield the validation if there was one."""
        progress, steps = self.progress, self.plan.steps
        due = {math.ceil(steps * (count + 1) / validations) for count in range(validations)}
        saved_at = time.monotonic()
        began = saved_at - progress.seconds
        for pixels, targets in self._loader(workers):
            parts = self.learner.learn(progress.step, pixels, targets).tolist()
            if not math.isfinite(sum(parts)):
                raise InputError(f"training diverged at step {progress.step}: lower the --rate")
            progress.loss_sums = tuple(map(sum, zip(progress.loss_sums, parts, strict=True)))
            progress.step += 1
            progress.seconds = time.monotonic() - began
            report = None
            if self.accelerator.is_main_process:
                report = self._validate() if progress.step in due else None
                if report or time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
            yield report
        self.accelerator.wait_for_everyone()

    def _read_earlier(self) -> dict[str, torch.Tensor] | None:
        advice = "choose another output, or add --overwrite"
        if not (self.folder / STATE_FILE).exists():
            for name in RUN_FILES:
                if (self.folder / name).exists():
                    raise InputError(f"{self.folder / name} exists: {advice}")
            return None
        earlier, tensors = state.read_state(self.folder)
        changed = changed_choices(earlier.choices, self.progress.choices)
        if changed and not earlier.step:
            return None
        if changed:
            values = {
                name: {"True": f"--{name}", "False": f"--no-{name}"}.get(value, value.strip("()"))
                for name, value in earlier.choices.items()
            }
            was = (k if k in state.DIGESTS else f"{k} ({values.get(k)})" for k in changed)
            raise InputError(
                f"{self.folder} holds a run with other {', '.join(was)}: "
                f"give those to go on with it, or {advice}"
            )
        if earlier.step >= self.plan.steps and not (self.folder / MODEL_FILE).exists():
            raise InputError(f"{self.folder} holds a finished run whose model is gone: {advice}")
        self.progress = earlier
        return tensors

    def _loader(self, workers: int | None) -> DataLoader[tuple[torch.Tensor, torch.Tensor]]:
        on_gpu = self.accelerator.device.type != "cpu"
        if workers is None:  # on a CPU, the network needs the cores more
            share = (os.cpu_count() or 1) // max(torch.cuda.device_count(), 1)
            workers = min(share - 1, _MAX_WORKERS) if on_gpu else torch.get_num_threads() // 6
        return DataLoader(
            Batches(self.plan, self.accelerator.process_index, self.accelerator.num_processes),
            batch_size=None,
            sampler=range(self.progress.step, self.plan.steps),
            num_workers=max(workers, 0),
            pin_memory=on_gpu,
        )

    def _validate(self) -> Report:
        progress, average = self.progress, self.learner.average
        result = self._validation(average)
        steps = progress.step - (progress.reports[-1].step if progress.reports else 0)
        box, objectness, classes = (total / steps for total in progress.loss_sums)
        rate = self.learner.rate(progress.step - 1)
        report = Report(
            progress.step, progress.seconds, rate, box, objectness, classes, result.ap, result.ap50
        )
        progress.reports.append(report)
        progress.loss_sums = (0.0, 0.0, 0.0)
        if progress.kept is report:
            save_detector(self.folder / MODEL_FILE, average)
        write_curves(self.folder, progress)
        return report

    def _save(self) -> None:
        state.save_state(self.folder, self.progress, self.learner.both, self.learner.optimizer)
