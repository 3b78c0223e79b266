import pytest
import torch
import torch.nn.functional as F

from pa_tui.methods.pat_adn import layers
from pa_tui.methods.pat_adn.networks import Discriminators, Generator, Remover
from pa_tui.methods.pat_adn.training.losses import Translations, discriminator_loss, generator_losses, translate


def test_the_inference_half_has_the_papers_size():
    count = sum(weights.numel() for weights in Remover(64, 3).parameters())
    assert count == pytest.approx(11.13e6, rel=1e-3)  # the authors' 11.3 million, less their unused merging layers


def test_the_folded_upsampling_is_nearest_neighbour_and_a_5x5_convolution():
    torch.manual_seed(0)
    up, x = layers.Up(6, "replicate"), torch.randn(2, 6, 5, 7)
    plain = up.conv(F.pad(F.interpolate(x, scale_factor=2.0), (2,) * 4, "replicate"))
    torch.testing.assert_close(up.convolve(x), plain)


def test_the_gpu_forms_of_the_layers_give_the_same_images_and_gradients(monkeypatch):
    torch.manual_seed(0)
    generator = Generator(2).to(memory_format=torch.channels_last)
    sparse, full = torch.rand(2, 2, 1, 16, 24) * 2 - 1

    def run():
        made = torch.stack(translate(generator, sparse, full))
        return made, *torch.autograd.grad(made.square().mean(), list(generator.parameters()))

    expected = run()
    monkeypatch.setattr(layers, "on_gpu", lambda x: True)
    torch.testing.assert_close(run(), expected, atol=2e-4, rtol=1e-2)
    assert all(gradient.abs().max() > 0 for gradient in expected[1:])


def test_a_perfect_translation_has_no_reconstruction_or_consistency_loss():
    torch.manual_seed(0)
    anatomy, full, streaks = torch.rand(3, 1, 1, 16, 16)
    sparse, judges = anatomy + streaks, Discriminators(2)
    perfect = Translations(anatomy, sparse, full + streaks, full, full)
    assert generator_losses(perfect, judges, sparse, full)[1:] == pytest.approx((0, 0), abs=1e-6)

    erasing = perfect._replace(cleaned=0 * anatomy, full_cycled=full + 0.25)
    assert generator_losses(erasing, judges, sparse, full)[1:] == pytest.approx((0.25, anatomy.mean().item()), abs=1e-6)


def test_the_discriminators_aim_for_one_on_real_images_and_zero_on_made_ones():
    judges = Discriminators(2)
    judges.full = judges.sparse = torch.nn.Identity()
    one, zero = torch.ones(1, 1, 4, 4), torch.zeros(1, 1, 4, 4)
    assert discriminator_loss(judges, one, one, zero, zero) == 0
    assert discriminator_loss(judges, zero, zero, one, one) == 2
    assert generator_losses(Translations(one, one, zero, one, one), judges, one, one)[0] == 1
