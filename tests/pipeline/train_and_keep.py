"""`grae stage train`, after which each process saves the weights that it ends with."""

import torch

from grae3dmot.cli.main import main
from grae3dmot.training.module import TrackingModule


def keep(module):
    torch.save(module.network.state_dict(), f"rank{module.global_rank}.pt")


TrackingModule.on_train_end = keep
main()
