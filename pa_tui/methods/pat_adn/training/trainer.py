"""One training step of PAT-ADN, and the state that it changes."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from pa_tui.methods.pat_adn.inference import Runner, mixed_precision
from pa_tui.methods.pat_adn.networks import Discriminators, Generator
from pa_tui.methods.pat_adn.settings import TrainingSettings
from pa_tui.methods.pat_adn.training.losses import discriminator_loss, generator_losses, translate

LOSSES = ("adversarial", "reconstruction", "consistency", "discriminator")
BETAS = (0.5, 0.999)
WARM_UP_STEPS = 30
AVERAGED_STEPS = 50  # adversarial training never settles, so the weights that we keep are a running mean


class Trainer:
    def __init__(self, settings: TrainingSettings, device: torch.device, seed: int = 0) -> None:
        self.settings, self.device, self.step = settings, device, 0
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.generator, self.discriminators = Generator(settings.width), Discriminators(settings.width)
        self.average = Runner(copy.deepcopy(self.generator.remover).requires_grad_(False), device)
        self.networks = nn.ModuleList([self.generator, self.discriminators, self.average.remover])
        self.networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        trained = [*self.generator.parameters(), *self.discriminators.parameters()]
        self.optimizer = torch.optim.Adam(trained, settings.learning_rate, BETAS, fused=True)
        # Compiling fuses each norm with its activation and the next padding, which otherwise take longer than the
        # convolutions. torch compiles nothing for cards below sm_70.
        eager = device.type != "cuda" or not settings.compile or torch.cuda.get_device_capability(device)[0] < 7
        self._generator_pass = self._forward if eager else torch.compile(self._forward, dynamic=False)
        self._discriminator_pass = discriminator_loss if eager else torch.compile(discriminator_loss, dynamic=False)

    def train_step(self, sparse: Tensor, full: Tensor, steps: int) -> Tensor:
        """Train on two (batch, 1, y, x) batches in -1..1, as part of a run of `steps`. Returns the `LOSSES`."""
        share = min((self.step + 1) / min(WARM_UP_STEPS, steps), 1.0, 2 * (1 - self.step / steps))
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * share
        self.optimizer.zero_grad()
        self.discriminators.requires_grad_(False)
        with mixed_precision(self.device):
            total, parts, cleaned, corrupted = self._generator_pass(sparse, full)
        total.backward()
        self.discriminators.requires_grad_(True)
        with mixed_precision(self.device):
            judged = self._discriminator_pass(self.discriminators, sparse, full, cleaned, corrupted)
        judged.backward()
        self.optimizer.step()
        self.step += 1
        with torch.no_grad():
            kept, latest = (list(each.parameters()) for each in (self.average.remover, self.generator.remover))
            torch._foreach_lerp_(kept, latest, max(1 / AVERAGED_STEPS, min(1.0, 5 / self.step)))
        return torch.cat([parts, judged.detach()[None]])

    def state(self) -> dict[str, Any]:
        return {"step": self.step, "networks": self.networks.state_dict(), "optimizer": self.optimizer.state_dict()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))  # a copy lets go of the mapped file
        self.step = state["step"]

    def _forward(self, sparse: Tensor, full: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        made = translate(self.generator, sparse, full)
        adversarial, reconstruction, consistency = parts = generator_losses(made, self.discriminators, sparse, full)
        total = (
            self.settings.adversarial_weight * adversarial
            + self.settings.reconstruction_weight * reconstruction
            + self.settings.consistency_weight * consistency
        )
        return total, torch.stack(parts).detach(), made.cleaned.detach(), made.corrupted.detach()
