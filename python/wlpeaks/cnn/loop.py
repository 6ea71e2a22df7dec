"""The training loop."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wlpeaks._runtime import progress
from wlpeaks._types import Array
from wlpeaks.cnn.data import Batch, MapStore, TileStream
from wlpeaks.cnn.distributed import Team
from wlpeaks.cnn.learner import Learner
from wlpeaks.cnn.networks import OWN
from wlpeaks.cnn.reading import scaled
from wlpeaks.cnn.recipes import Recipe, flush_denormals, usual_loss
from wlpeaks.cnn.tiles import Tiling
from wlpeaks.cnn.trained import TrainedNetwork, judged
from wlpeaks.errors import InputError, warn
from wlpeaks.inference.scores import Evaluation

SAVE_SECONDS = 60
_MAPS_TO_CALIBRATE = 50  # For each coefficient.
_STEPS_TO_REPAY_COMPILING = 5000
_STEPS_PER_FLUSH = 32
# A hybrid begins alone. Beside a strong statistic, an untrained network would just be ignored.
_SHARE_ALONE = 0.5


class Trainer:
    """Trains a copy of `result.network` on the `maps` of each part, and keeps the best in `result`."""

    def __init__(
        self,
        result: TrainedNetwork,
        recipe: Recipe,
        store: MapStore,
        maps: dict[str, Array],
        team: Team,
        path: Path | None,
    ) -> None:
        self.result = result.to(team.device)
        self.recipe = recipe
        self.store = store
        self.maps = maps
        self.team = team
        self.path = path
        if len(maps["train"]) < team.size:
            raise InputError(f"{team.size} processes need at least as many training maps")
        self.earlier_epochs = result.settings.get("earlier_epochs", 0)
        self.stream = TileStream(
            store,
            maps["train"],
            Tiling.of(result.settings),
            recipe.batch_size,
            recipe.symmetries,
            team.rank,
            team.size,
            result.beside,
            self.earlier_epochs,
        )
        self.steps = recipe.epochs * self.stream.steps_per_epoch
        loss = result.settings.get("loss") or usual_loss(recipe.network)
        modules = copy.deepcopy((result.network, result.head))
        self.learner = Learner(*modules, loss, recipe.uses_bfloat16(team.device))
        if recipe.network != OWN:
            self.learner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._weights = list(self.learner.parameters())
        self.optimiser = recipe.optimiser(self.learner)
        self.step = 0
        self.seconds = result.history[-1]["seconds"] if result.history else 0.0
        # This epoch's summed loss, tiles used, and tiles seen.
        self.totals = torch.zeros(3, device=team.device)
        if state := result.resume:
            self.step, self.seconds = int(state["clock"][0]), float(state["clock"][1])
            self.totals += torch.tensor(state["totals"], device=team.device)
            self.learner.restore(state, self.optimiser)
        self.forward: Callable[..., torch.Tensor] = team.share(self.learner)
        is_long = self.steps > _STEPS_TO_REPAY_COMPILING
        if recipe.uses_fast_formats and team.device.type == "cuda" and is_long:
            self.forward = torch.compile(self.forward, dynamic=False)

    def _save(self) -> None:
        own = {"totals": self.totals.cpu().numpy(), "clock": np.array([self.step, self.seconds])}
        self.result.resume = self.learner.saved(self.optimiser) | own
        if self.path and self.team.rank == 0:
            self.result.save(self.path, overwrite=True)

    def _to_device(self, array: Array) -> torch.Tensor:
        tensor = torch.from_numpy(array.astype(np.float32, copy=False))
        if self.team.device.type == "cuda":
            return tensor.pin_memory().to(self.team.device, non_blocking=True)
        return tensor

    def _learn(self, batch: Batch) -> None:
        settings = self.result.settings
        labels = (batch.labels - settings["label_mean"]) / settings["label_scale"]
        tiles, beside, labels, usable = map(self._to_device, batch._replace(labels=labels))
        done = (self.step + 0.5) / self.steps
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.rate(done)
        if done < _SHARE_ALONE and not self.earlier_epochs:
            beside = torch.zeros_like(beside)
        self.team.seed_step(settings["seed"], self.step)
        total = (self.forward(scaled(tiles, settings), beside, labels) * usable).sum()
        self.optimiser.zero_grad()
        (total / self.stream.batch_size).backward()
        if self.recipe.tuned:
            torch.nn.utils.clip_grad_norm_(self._weights, 2.0, foreach=True)
        self.optimiser.step()
        self.totals += torch.stack([total.detach(), usable.sum(), torch.ones_like(usable).sum()])
        self.step += 1
        if self.step % _STEPS_PER_FLUSH == 0 or self.step % self.stream.steps_per_epoch == 0:
            flush_denormals(self.optimiser)

    def _predicted(self, part: str, trained: TrainedNetwork) -> tuple[Array, Array]:
        """The numbers of the part's maps that have data, and their estimates."""
        indices = self.maps[part]
        predicted = np.zeros_like(self.store.labels)
        for group, maps in self.store.observed(indices[self.team.rank :: self.team.size]):
            predicted[group] = trained.estimates(maps)
        predicted = self.team.total(predicted[indices])
        if not (kept := ~np.isnan(predicted).any(axis=1)).any():
            raise InputError(
                f"every {part} map has NaN pixels; give the mask that they share (`mask=`)"
            )
        return indices[kept], predicted[kept]

    def _calibration(self, true: Array, found: Array) -> Array | None:
        """The linear map from estimates to labels, fitted on whole maps if there are enough.

        Each tile's prediction regresses to the mean label, and averaging tiles does not undo it.
        """
        if not self.recipe.tuned or len(true) < _MAPS_TO_CALIBRATE * (true.shape[1] + 1):
            return None
        mean, scale = (np.array(self.result.settings[k]) for k in ("label_mean", "label_scale"))
        design = np.column_stack([(found - mean) / scale, np.ones(len(found))])
        *rows, offset = np.linalg.lstsq(design, true - mean, rcond=1e-3)[0]
        slopes = np.array(rows) / scale[:, None]
        return np.vstack([slopes, offset + mean - mean @ slopes])

    def _validated(self) -> tuple[Array | None, Array, float]:
        """The latest weights' calibration, their RMSEs, and those in units of the labels' scatter."""
        learner = self.learner
        candidate = replace(
            self.result, network=learner.network, head=learner.head, calibration=None
        )
        indices, found = self._predicted("validation", candidate)
        learner.train()
        true = self.store.labels[indices]
        if (calibration := self._calibration(true, found)) is not None:
            found = found @ calibration[:-1] + calibration[-1]
        rmse = np.sqrt(np.mean((found - true) ** 2, axis=0))
        return (
            calibration,
            rmse,
            float(np.sqrt(np.mean((rmse / self.store.labels.std(axis=0)) ** 2))),
        )

    def _end_epoch(self, elapsed: Callable[[], float]) -> None:
        total, used, seen = self.totals.tolist()
        if not np.isfinite(total):
            raise InputError("the training diverged; lower `learning_rate=`")
        calibration, errors, error = self._validated()
        self.totals.zero_()
        result = self.result
        history = result.history[self.earlier_epochs :]
        if used < seen and not history:
            warn(
                f"{seen - used:.0f} of {seen:.0f} tiles have NaN or masked pixels, and are not used"
            )
        if error < min(
            [result.settings.get("starting_error", np.inf), *(e["error"] for e in history)]
        ):
            result.network.load_state_dict(self.learner.network.state_dict())
            result.head, result.calibration = copy.deepcopy(self.learner.head), calibration
        rmse = dict(zip(result.settings["parameters"], errors.tolist(), strict=True))
        result.history.append(
            {"seconds": elapsed(), "loss": total / max(used, 1), "error": error, "rmse": rmse}
        )
        listed = ", ".join(f"{name} {value:.4f}" for name, value in rmse.items())
        progress.note(f"Epoch {len(history) + 1} of {self.recipe.epochs}: validation RMSE {listed}")

    def _test(self) -> Evaluation:
        indices, found = self._predicted("test", self.result)
        names = self.result.settings["parameters"]
        sides = (
            dict(zip(names, side.T, strict=True)) for side in (self.store.labels[indices], found)
        )
        test = replace(Evaluation.of(*sides), clusters=self.store.skies[indices])
        return judged(test, self.result.settings)

    def run(self) -> None:
        saved = time.monotonic()
        origin = saved - self.seconds
        if (
            self.earlier_epochs and not self.step
        ):  # The earlier weights stay until they are bettered.
            self.result.calibration, _, self.result.settings["starting_error"] = self._validated()
        self.learner.train()
        with progress.stage("Training", self.steps) as advance:
            advance(self.step)
            for batch in self.stream.batches(self.step, self.recipe.epochs):
                self._learn(batch)
                ends_epoch = self.step % self.stream.steps_per_epoch == 0
                if ends_epoch:
                    self._end_epoch(lambda: time.monotonic() - origin)
                if ends_epoch or time.monotonic() - saved > SAVE_SECONDS:
                    saved = time.monotonic()
                    self.seconds = saved - origin
                    self._save()
                advance(1)
        self.result.test = self._test()
        self.result.resume = {}
