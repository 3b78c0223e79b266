import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from pa_tui.config import override
from pa_tui.errors import MethodError, SettingsError
from pa_tui.methods.pat_adn.card import Architecture, Card, Purpose
from pa_tui.methods.pat_adn.catalog import SHIPPED, find_checkpoint, list_checkpoints
from pa_tui.methods.pat_adn.checkpoint import checkpoint_bytes, load_checkpoint
from pa_tui.methods.pat_adn.cleaner import PatAdn
from pa_tui.methods.pat_adn.networks import Remover
from pa_tui.progress import ignore


def authors_state(channels, width, blocks=4):
    torch.manual_seed(0)
    shapes = {
        "encoder_low.conv0.conv": (width, channels, 7),
        "encoder_low.conv1.conv": (2 * width, width, 4),
        "encoder_low.conv2.conv": (4 * width, 2 * width, 4),
        "decoder.conv0.1.conv": (2 * width, 4 * width, 5),
        "decoder.conv1.1.conv": (width, 2 * width, 5),
        "decoder.conv2.conv": (channels, width, 7),
        "decoder.fuse0": (4 * width, 8 * width, 1),
        "encoder_high.conv0.conv": (width, channels, 7),
    }
    for part in ("encoder_low", "decoder"):
        shapes |= {f"{part}.res{i}.model.{j}.conv": (4 * width, 4 * width, 3) for i in range(blocks) for j in range(2)}
    state = {}
    for name, (outputs, inputs, kernel) in shapes.items():
        state[f"{name}.weight"] = torch.randn(outputs, inputs, kernel, kernel) / (inputs**0.5 * kernel)
        state[f"{name}.bias"] = 0.3 * torch.randn(outputs)
    for block, size in enumerate((2 * width, width)):
        state[f"decoder.conv{block}.1.norm.gamma"] = torch.rand(size) + 0.5
        state[f"decoder.conv{block}.1.norm.beta"] = 0.3 * torch.randn(size)
    return state


def plain_forward(state, x, blocks):
    def conv(name, x, padding, stride=1):
        return F.conv2d(F.pad(x, (padding,) * 4, "reflect"), state[f"{name}.weight"], state[f"{name}.bias"], stride)

    def residuals(part, x, slope):
        for block in range(blocks):
            inner = F.leaky_relu(F.instance_norm(conv(f"{part}.res{block}.model.0.conv", x, 1)), slope)
            x = x + F.instance_norm(conv(f"{part}.res{block}.model.1.conv", inner, 1))
        return x

    for index, (padding, stride) in enumerate([(3, 1), (1, 2), (1, 2)]):
        x = F.relu(F.instance_norm(conv(f"encoder_low.conv{index}.conv", x, padding, stride)))
    x = residuals("decoder", residuals("encoder_low", x, 0.0), 0.2)
    for block in ("decoder.conv0.1", "decoder.conv1.1"):
        x = conv(f"{block}.conv", x.repeat_interleave(2, 2).repeat_interleave(2, 3), 2)
        gamma, beta = (state[f"{block}.norm.{name}"][:, None, None] for name in ("gamma", "beta"))
        x = F.leaky_relu(F.layer_norm(x, x.shape[1:]) * gamma + beta, 0.2)
    return torch.tanh(conv("decoder.conv2.conv", x, 3))


@pytest.mark.parametrize(
    ("channels", "width", "zipped", "blocks"), [(3, 4, True, 4), (1, 6, False, 6), (1, 2, True, 2)]
)
def test_an_authors_checkpoint_matches_a_plain_forward_pass(tmp_path, channels, width, zipped, blocks):
    state = authors_state(channels, width, blocks)
    content = {"model_g": state, "model_dl": {}, "scheduler_g": {"last_epoch": 50, "base_lrs": [5e-5]}}
    torch.save(content, tmp_path / "net.pt", _use_new_zipfile_serialization=zipped)
    remover, card = load_checkpoint(tmp_path / "net.pt")
    images = torch.rand(2, 1, 24, 32) * 2 - 1
    expected = plain_forward(state, images.repeat(1, channels, 1, 1), blocks).mean(1, keepdim=True)
    assert (card.architecture.width, card.architecture.channels) == (width, channels)
    torch.testing.assert_close(remover(images), expected, atol=1e-4, rtol=0)


def test_an_authors_network_sees_grey_pictures_of_256_pixels_and_keeps_the_amplitude(
    tmp_path, settings_with, monkeypatch
):
    seen = []

    def darker_grey(remover, pictures):
        seen.append(pictures)
        return (pictures - 0.3).clamp_min(-1)

    monkeypatch.setattr(Remover, "forward", darker_grey)
    torch.save({"model_g": authors_state(1, 2)}, tmp_path / "net.pt")
    y, x = torch.meshgrid(torch.arange(48.0), torch.arange(64.0), indexing="ij")
    direct = (7 * torch.exp(-((x - 20) ** 2 + (y - 30) ** 2) / 50) - 7 * torch.exp(-((x - 50) ** 2 + y**2) / 50))[None]
    clean = PatAdn(settings_with(tmp_path / "net.pt")).clean_slices(direct, ignore)
    assert seen[0].shape == (1, 1, 192, 256)
    assert seen[0].median().item() == pytest.approx(0, abs=0.01)
    torch.testing.assert_close(clean.clamp_min(0), direct.clamp_min(0), atol=0.1, rtol=0)
    plain = override(settings_with(tmp_path / "net.pt"), {"pat_adn": {"authors_scaling": "floored", "authors_size": 0}})
    PatAdn(plain).clean_slices(direct, ignore)
    assert (seen[-1].shape, seen[-1].median().item()) == ((1, 1, 48, 64), pytest.approx(-1, abs=0.01))


def test_ours_keeps_its_weights_and_card(tmp_path):
    remover, card = Remover(2), Card(architecture=Architecture(width=2), trained_for=Purpose(views=8), note="mice")
    (tmp_path / "ours.safetensors").write_bytes(checkpoint_bytes(remover, card))
    loaded, read = load_checkpoint(tmp_path / "ours.safetensors")
    assert read == card
    torch.testing.assert_close(loaded.state_dict(), remover.state_dict(), atol=0, rtol=0)


def test_code_in_a_file_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model_g": authors_state(1, 2), "extra": MakesAFolder()}, tmp_path / "net.pt")
    with pytest.raises(MethodError, match=r"net\.pt.*Nothing in it was run"):
        load_checkpoint(tmp_path / "net.pt")
    assert not (tmp_path / "ran").exists()


def without(key):
    return {"model_g": {name: value for name, value in authors_state(1, 2).items() if name != key}}


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.pt", lambda path: path.write_text("hello, these are notes"), "not a plain dictionary"),
        ("a.pt", lambda path: path.touch(), "not a plain dictionary"),
        ("a.pt", lambda path: torch.save({"model_g": 3}, path), "no PAT-ADN generator"),
        ("a.pt", lambda path: torch.save(without("decoder.conv1.1.norm.beta"), path), "decoder.conv1.1.norm.beta"),
        ("a.pt", lambda path: torch.save({k: v / 0 for k, v in authors_state(1, 2).items()}, path), "diverged"),
        ("a.pt", lambda path: torch.save(authors_state(1, 2) | {"decoder.res4.x": torch.ones(1)}, path), "res4.x"),
        ("a.pt", lambda path: torch.save(authors_state(1, 2) | {"encoder_low.conv3.x": torch.ones(1)}, path), "conv3"),
        ("a.safetensors", lambda path: save_file({"w": torch.ones(2)}, path), "some other network"),
        ("a.safetensors", lambda path: path.write_bytes(b"\x10" * 40), "cannot be read"),
    ],
)
def test_other_files_get_a_clear_error(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(MethodError, match=f"{name}.*{cause}"):
        load_checkpoint(tmp_path / name)


def test_every_listed_name_selects_its_own_file(tmp_path, settings_with):
    card = Card(architecture=Architecture(width=2), trained_for=Purpose(views=8, filter="ubp"), note="mice\x1b")
    for name in ("mice.safetensors", "ring16-demo.safetensors"):
        (tmp_path / name).write_bytes(checkpoint_bytes(Remover(2), card))
    for name in ("mice.pt", "broken.safetensors", "mice.resume"):
        (tmp_path / name).touch()
    listed = {each.name: each for each in list_checkpoints(settings_with())}
    assert len(listed) == 5
    assert listed["mice"].trained_for == r"mice\x1b; 8 views, ubp filter"
    assert listed["ring16-demo"].path.parent == SHIPPED
    assert "broken.safetensors" in listed["broken"].error
    assert all(find_checkpoint(settings_with(name)) == each.path for name, each in listed.items())


@pytest.mark.parametrize("name", [None, "absent"])
def test_a_missing_checkpoint_names_the_choices(settings_with, name):
    with pytest.raises(SettingsError, match="ring16-demo"):
        find_checkpoint(settings_with(name))


def test_listing_needs_no_torch():
    code = "import sys, pa_tui.methods.pat_adn.catalog as c; c.list_checkpoints(c.Settings()); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
