import pytest
import torch

from boxsieve.detector.network.silhouette import STRIDE, snap
from boxsieve.detector.training.objective import silhouette_loss

SURE = 6.0


def drawn(*pictures):
    """Logits for pictures of 160 × 128 pixels, each given as its targets' rectangles."""
    logits = torch.full((len(pictures), 128 // STRIDE, 160 // STRIDE), -SURE)
    for own, rectangles in zip(logits, pictures, strict=True):
        for left, top, right, bottom in torch.tensor(rectangles).view(-1, 4) // STRIDE:
            own[top:bottom, left:right] = SURE
    return logits


def snapped(box, logits):
    """Each picture's best and worst of 64 candidates, which are all this box."""
    boxes = torch.tensor(box, dtype=torch.float32).repeat(len(logits), 64, 1)
    scores = torch.zeros(len(logits), 64, 2)
    scores[:, 40, 1] = 0.5
    moved = snap(boxes, scores, logits)
    assert torch.equal(moved[:, :40], boxes[:, :40])
    return moved[:, 40].tolist()


def test_edges_move_in_and_out_to_their_own_pictures_borders():
    first, second, box = [40, 32, 104, 88], [28, 44, 116, 80], [34, 38, 110, 84]
    found = snapped(box, drawn([first], [second], []))
    assert found[0] == pytest.approx(first, abs=2.5)
    assert found[1] == pytest.approx(second, abs=2.5)
    assert found[2] == pytest.approx(box, abs=1e-3)


def test_an_edge_stays_between_targets_that_touch():
    ((left, _, right, _),) = snapped([26, 40, 80, 80], drawn([[20, 40, 80, 80], [80, 40, 140, 80]]))
    assert left == pytest.approx(20, abs=2.5)
    assert right == pytest.approx(80, abs=0.01)


def test_the_coarse_window_of_a_large_box_does_not_spoil_it():
    logits = torch.full((1, 200, 200), -SURE)
    logits[:, 25:150, 25:150] = SURE
    assert snapped([100, 100, 600, 600], logits)[0] == pytest.approx([100, 100, 600, 600], abs=2)


def test_a_window_past_the_bottom_does_not_see_the_next_picture():
    box = [40, 90, 100, 128]
    both = snapped(box, drawn([[40, 88, 100, 124]], [[0, 0, 160, 40]]))
    assert both[0] == pytest.approx(snapped(box, drawn([[40, 88, 100, 124]]))[0], abs=1e-3)


def test_the_loss_leads_to_a_silhouette_that_spans_each_box_and_spares_ignored_regions():
    logits = torch.zeros(2, 32, 40, requires_grad=True)
    targets = torch.tensor([[1, 0, 24.0, 48, 88, 96], [1, -1, 112, 0, 159, 31]])
    optimizer = torch.optim.Adam([logits], 0.2)
    for _ in range(100):
        optimizer.zero_grad()
        silhouette_loss(logits, targets).backward()
        optimizer.step()
    pictures, rows, columns = (logits > 1).nonzero().T
    assert pictures.unique().tolist() == [1]
    bounds = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) * STRIDE
    assert bounds.tolist() == pytest.approx(targets[0, 2:].tolist(), abs=STRIDE)
    assert (logits[0] < -1).all()
    assert not logits[1, :8, 28:].any()


@pytest.mark.parametrize("rows", [0, 2])
def test_padding_changes_neither_the_loss_nor_its_gradient(rows):
    logits = torch.randn(2, 16, 16, generator=torch.manual_seed(0), requires_grad=True)
    targets = torch.tensor([[1, 1, 0.0, 0, 20, 14], [0, -1, 41, 1, 63, 15]])[:rows]
    results = []
    for given in targets, torch.cat([targets, torch.full((5, 6), -1.0)]):
        loss = silhouette_loss(logits, given)
        results.append((loss, torch.autograd.grad(loss, logits)))
    torch.testing.assert_close(*results)
