"""The interpreter runs one program at a time, so by itself no tile would ever wait for another."""

from collections import defaultdict

import pytest
from triton import knobs

import boxsieve


@pytest.mark.skipif(not knobs.runtime.interpret, reason="on a GPU the tiles really wait")
@pytest.mark.parametrize("max_output", [None, 60])
def test_tiles_that_start_before_any_has_finished(backends, scene, monkeypatch, max_output):
    """Each tile is shown every earlier value of the progress word twice, from the first on."""
    from triton.runtime.interpreter import interpreter_builder as builder

    atomic, history, polls = builder.create_atomic_rmw, [], defaultdict(int)

    def delayed(operation, pointer, value, mask, order, scope):
        word = atomic(operation, pointer, value, mask, order, scope)
        if order.name == "RELEASE":
            history.append(word.data.item())
        elif order.name == "ACQUIRE":
            age = polls[builder.grid_idx] // 2
            polls[builder.grid_idx] += 1
            if age < len(history):
                word.data[...] = history[age]
        return word

    monkeypatch.setattr(builder, "create_atomic_rmw", delayed)
    backends.agree(boxsieve.nms, *scene(260)[:2], 0.4, max_output=max_output)
    assert max(polls.values()) >= 5
