import torch
from torch.testing import assert_close

from dglsamp.training.adam import Adam


def test_steps_equal_torchs_and_keep_gradients_and_state_in_place():
    torch.manual_seed(0)
    ours = [torch.randn(4, requires_grad=True) for _ in range(3)]
    theirs = [parameter.detach().clone().requires_grad_() for parameter in ours]
    optimiser = Adam(ours, ours[:1], lr=0.1, weight_decay=0.5)
    oracle = torch.optim.Adam([{"params": theirs[:1], "weight_decay": 0.5}, {"params": theirs[1:]}], lr=0.1)
    addresses = [tensor.data_ptr() for state in optimiser.state for tensor in state]
    for used in (3, 2, 3):  # the last parameter misses a step
        for own, other in zip(ours[:used], theirs):
            own.grad = torch.randn(4)
            other.grad = own.grad.clone()
        optimiser.step()
        oracle.step()
        assert_close(ours, theirs)
        assert_close([own.grad for own in ours[:used]], [other.grad for other in theirs[:used]])
        optimiser.zero_grad()
        oracle.zero_grad()
    assert all(own.grad is None for own in ours)
    assert addresses == [tensor.data_ptr() for state in optimiser.state for tensor in state]


def test_a_sparse_gradient_with_repeats_moves_its_rows_as_torch_does(path):
    ours, theirs = (
        torch.nn.Embedding.from_pretrained(torch.eye(9, 20), False, sparse=True) for _ in range(2)
    )
    optimisers = Adam(ours.parameters(), [], 0.1, 0.0), torch.optim.SparseAdam(theirs.parameters(), 0.1)
    for rows in torch.randint(8, (5, 7)):
        wanted = torch.randn(7, 20)
        for table, optimiser in zip((ours, theirs), optimisers):
            (table(rows) - wanted).square().sum().backward()
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight, atol=1e-4, rtol=1e-4)
