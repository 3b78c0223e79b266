"""PAT-ADN: a network, trained on unpaired images, that separates anatomy from sparse-view artifacts."""
