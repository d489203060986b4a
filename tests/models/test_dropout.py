import pytest
import torch

from grae3dmot.models.dropout import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_it_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    x = torch.ones(1001, 333, requires_grad=True)
    y = Dropout(rate)(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (y == 0).float().mean().item() == pytest.approx(rate, abs=0.003)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_it_follows_torchs_seed_and_rests_in_evaluation():
    layer, x = Dropout(0.5), torch.ones(100)
    torch.manual_seed(1)
    first, second = layer(x), layer(x)
    torch.manual_seed(1)
    assert torch.equal(layer(x), first) and not torch.equal(first, second)
    assert torch.equal(layer.eval()(x), x)
