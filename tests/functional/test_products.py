import pytest
import torch

from good_plugins.functional.dense import dropout, linear, row_products
from good_plugins.functional.sparse import Pattern, SparseMatrix, entry_dots, sparse_if_cheaper
from tests.helpers import assert_same_value_and_gradient, awkward_edges


def test_sparse_product_and_entry_dots(device):
    row, col = awkward_edges(20, 60).to(device)
    values, x = (torch.randn(shape, device=device, requires_grad=True) for shape in (row.shape, (20, 5)))
    pattern, dense = Pattern(row, col, (20, 20)), x.new_zeros(20, 20).index_put((row, col), values, accumulate=True)
    assert_same_value_and_gradient(SparseMatrix(pattern, values) @ x, dense @ x, (values, x))
    assert_same_value_and_gradient(entry_dots(pattern, x), (x[row] * x[col]).sum(1), x)
    rows = torch.tensor([19, 3, 3, 0], device=device)
    torch.testing.assert_close(SparseMatrix(pattern, values)[rows] @ x, dense[rows] @ x)


def test_only_mostly_zero_features_become_sparse(device):
    x, weight = torch.randn(30, 50) * (torch.rand(30, 50) < 0.05), torch.randn(50, 4, device=device)
    sparse = sparse_if_cheaper(x, device)
    assert isinstance(sparse, SparseMatrix)
    torch.testing.assert_close(sparse @ weight, x.to(device) @ weight)
    assert isinstance(sparse_if_cheaper(x + 1, device), torch.Tensor)


@pytest.mark.parametrize("rows", [3, 640, 701])
def test_dense_products_match_torch(rows, device):
    x, weight, bias = (
        torch.randn(shape, device=device, requires_grad=True) for shape in ((rows, 300), (200, 300), (200,))
    )
    close = {"atol": 1e-3, "rtol": 1e-4}
    assert_same_value_and_gradient(linear(x, weight, bias), x @ weight.T + bias, (x, weight, bias), **close)
    with torch.no_grad():
        torch.testing.assert_close(row_products(x, weight), x @ weight.T, **close)


@pytest.mark.parametrize("rate", [0.5, 0.2])
def test_dropout_keeps_elements_independently_and_rescales(rate):
    x = torch.ones(7, 9)
    draws = torch.stack([dropout(x, rate, True).view(-1) for _ in range(4000)])
    assert draws.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (draws.mean(0) - 1).abs().max() < 0.07
    assert (draws.T.corrcoef() - torch.eye(63)).abs().max() < 0.08
    assert torch.equal(dropout(x, rate, False), x)
