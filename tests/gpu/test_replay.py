import copy

import pytest
import torch

from boxsieve.detector.training.replay import Replay


@pytest.mark.parametrize("reads_back", [False, True])
def test_replayed_steps_on_a_gpu_learn_what_plain_ones_do(cuda, reads_back):
    """With more targets than were recorded, and with a network that can't be recorded."""
    torch.manual_seed(0)
    first = torch.nn.Sequential(torch.nn.Linear(3, 6), torch.nn.BatchNorm1d(6)).to(cuda)
    batches = [(torch.rand(8, 3), torch.rand(rows, 6)) for rows in (5, 7, 9, 0, 64, 200, 3, 70)]

    def train(wrap):
        network, calls = copy.deepcopy(first), []
        optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)

        def work(pixels, targets):
            calls.append(len(targets))
            optimizer.zero_grad()
            pixels, targets = pixels.to(cuda), targets.to(cuda)
            errors = network(pixels / (pixels.max().item() if reads_back else 1))[0] - targets
            loss = (errors.square() * (targets >= 0)).sum() / 100
            loss.backward()
            return loss.detach()

        step, losses = wrap(work), []
        for batch in batches:
            losses.append(step(*batch).item())
            optimizer.step()
        return (losses, network.state_dict()), len(calls)

    found, calls = train(lambda work: Replay(work, cuda))
    torch.testing.assert_close(found, train(lambda work: work)[0], rtol=1e-4, atol=1e-5)
    assert calls == (9 if reads_back else 4)
    torch.cuda.empty_cache()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert torch.rand(9, device=cuda).unique().numel() == 9
