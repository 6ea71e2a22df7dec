"""The training loop, and the state that lets it carry on after a kill."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wlpeaks._runtime import progress
from wlpeaks._runtime.workers import prefetched
from wlpeaks._types import Array
from wlpeaks.cnn.data import Batch, MapStore, TileStream
from wlpeaks.cnn.distributed import Team
from wlpeaks.cnn.networks import weighted_layers
from wlpeaks.cnn.recipes import Recipe, loss
from wlpeaks.cnn.trained import TrainedNetwork
from wlpeaks.errors import InputError, warn
from wlpeaks.inference.scores import Evaluation

SAVE_SECONDS = 60
_MAPS_TO_CALIBRATE = 50  # For each coefficient.
_STEPS_TO_REPAY_COMPILING = 5000


class Trainer:
    """Trains a copy of `result.network`, and keeps the best weights in `result`."""

    def __init__(
        self, result: TrainedNetwork, recipe: Recipe, store: MapStore, team: Team, path: Path | None
    ) -> None:
        self.result = result
        self.recipe = recipe
        self.store = store
        self.team = team
        self.path = path
        self.maps = {k: np.flatnonzero(np.isin(store.skies, v)) for k, v in result.split.items()}
        if len(self.maps["train"]) < team.size:
            raise InputError(f"{team.size} processes need at least as many training maps")
        self.stream = TileStream(
            store,
            self.maps["train"],
            result.settings["tile"],
            recipe.batch_size,
            recipe.symmetries,
            team.rank,
            team.size,
        )
        self.steps = recipe.epochs * self.stream.steps_per_epoch
        self.network = copy.deepcopy(result.network.to(team.device))
        if recipe.tuned:
            self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = recipe.optimiser(self.network, result.settings["network"])
        self.step = 0
        self.seconds = 0.0
        # This epoch's summed loss, tiles used, and tiles seen.
        self.totals = torch.zeros(3, device=team.device)
        if result.resume:
            self._restore(result.resume)
        self.forward: Callable[[torch.Tensor], torch.Tensor] = team.share(self.network)
        if recipe.tuned and team.device.type == "cuda" and self.steps > _STEPS_TO_REPAY_COMPILING:
            self.forward = torch.compile(self.forward, dynamic=False)
        self.bfloat16 = recipe.uses_bfloat16(team.device)

    def _state(self) -> dict[str, Array]:
        tensors = {"totals": self.totals}
        for name, parameter in self.network.named_parameters():
            tensors[name] = parameter.detach()
            tensors |= {
                f"{name} {key}": value for key, value in self.optimiser.state[parameter].items()
            }
        state = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        state["clock"] = np.array([self.step, self.seconds])
        return state

    def _restore(self, state: dict[str, Array]) -> None:
        self.step = int(state["clock"][0])
        self.seconds = float(state["clock"][1])
        self.totals += torch.tensor(state["totals"], device=self.team.device)
        for name, parameter in self.network.named_parameters():
            parameter.data.copy_(torch.tensor(state[name]))
            moments = self.optimiser.state[parameter]
            moments["step"] = torch.tensor(
                state[f"{name} step"], device=parameter.device if self.recipe.tuned else "cpu"
            )
            for key in ("exp_avg", "exp_avg_sq"):
                moments[key] = torch.empty_like(parameter).copy_(
                    torch.tensor(state[f"{name} {key}"])
                )

    def _save(self) -> None:
        self.result.resume = self._state()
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
        tiles, labels, usable = map(self._to_device, (batch.tiles, labels, batch.usable))
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.rate((self.step + 0.5) / self.steps)
        # Dropout depends on the step alone, so that a resumed run repeats it.
        torch.manual_seed(
            (settings["seed"] * 1_000_003 + self.step * self.team.size + self.team.rank) % 2**63
        )
        with torch.autocast(self.team.device.type, torch.bfloat16, self.bfloat16):
            outputs = self.forward(self.result.scaled(tiles))
        total = (loss(settings["network"], outputs.float() - labels) * usable).sum()
        self.optimiser.zero_grad()
        (total / self.stream.batch_size).backward()
        if self.recipe.tuned:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        self.optimiser.step()
        self.totals += torch.stack([total.detach(), usable.sum(), torch.ones_like(usable).sum()])
        self.step += 1

    def _score(self, part: str, network: torch.nn.Module) -> Evaluation:
        indices = self.maps[part]
        team = self.team
        predicted = np.zeros_like(self.store.labels)
        groups = self.store.groups(indices[team.rank :: team.size])
        for group, maps in prefetched(((g, self.store.observe(g, 0)) for g in groups), 1):
            predicted[group] = self.result.predict_observed(maps, network)
        predicted = team.total(predicted[indices])
        kept = ~np.isnan(predicted).any(axis=1)
        if not kept.any():
            raise InputError(
                f"every {part} map has NaN pixels; give the mask that they share (`mask=`)"
            )
        names = self.result.settings["parameters"]
        true = self.store.labels[indices][kept]
        return Evaluation.of(
            dict(zip(names, true.T, strict=True)), dict(zip(names, predicted[kept].T, strict=True))
        )

    def _calibrate(self, network: torch.nn.Module, score: Evaluation) -> Evaluation:
        """Refit the last layer's scale on whole maps, and return the score after that.

        Each tile's prediction regresses to the mean label, and averaging tiles does not undo it.
        """
        settings = self.result.settings
        names = settings["parameters"]
        if not self.recipe.tuned or len(score) < _MAPS_TO_CALIBRATE * (len(names) + 1):
            return score
        mean = np.array(settings["label_mean"])
        scale = np.array(settings["label_scale"])
        true, found = (
            (np.column_stack([v[n] for n in names]) - mean) / scale
            for v in (score.true, score.predicted)
        )
        design = np.column_stack([found, np.ones(len(found))])
        solution = np.linalg.lstsq(design, true, rcond=1e-3)[0]
        last: Any = weighted_layers(network)[-1]
        mixing = torch.tensor(solution.T, dtype=torch.float32, device=self.team.device)
        last.weight.data = mixing[:, :-1] @ last.weight.data
        last.bias.data = mixing[:, :-1] @ last.bias.data + mixing[:, -1]
        return Evaluation.of(
            score.true, dict(zip(names, (design @ solution * scale + mean).T, strict=True))
        )

    def _end_epoch(self, elapsed: Callable[[], float]) -> None:
        total, used, seen = self.totals.tolist()
        if not np.isfinite(total):
            raise InputError("the training diverged; lower `learning_rate=`")
        candidate = copy.deepcopy(self.network)
        rmse = self._calibrate(candidate, self._score("validation", candidate)).rmse
        self.totals.zero_()
        history = self.result.history
        names = self.result.settings["parameters"]
        if used < seen and not history:
            warn(
                f"{seen - used:.0f} of {seen:.0f} tiles have NaN or masked pixels, and are not used"
            )
        # The RMSE in units of the labels' scatter, as a quadratic mean over the parameters.
        error = float(
            np.sqrt(np.mean(([rmse[name] for name in names] / self.store.labels.std(axis=0)) ** 2))
        )
        if error < min((epoch["error"] for epoch in history), default=np.inf):
            self.result.network.load_state_dict(candidate.state_dict())
        history.append(
            {"seconds": elapsed(), "loss": total / max(used, 1), "error": error, "rmse": rmse}
        )
        errors = ", ".join(f"{name} {rmse[name]:.4f}" for name in names)
        progress.note(f"Epoch {len(history)} of {self.recipe.epochs}: validation RMSE {errors}")

    def run(self) -> None:
        saved = time.monotonic()
        origin = saved - self.seconds
        self.network.train()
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
        self.result.test = self._score("test", self.result.network)
        self.result.resume = {}
