"""The shape of a set of texts: its principal components and its nearest neighbours."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kpt.classify.head import centred, placed

# The vector at the mask is noisier than a sentence encoder's.
_MASK_WEIGHT = 0.7


class Corpus:
    """Built from the (texts, features) of two or more texts."""

    def __init__(self, features: Tensor, views: Sequence[slice], class_count: int) -> None:
        self.features = features
        size = min(192, max(48, 3 * class_count), len(features) - 1)
        axes = [torch.linalg.eigh(features[:, view].T.cov()).eigenvectors for view in views]
        self.projection = balanced(features, views, [each[:, -size:] for each in axes])
        self.points = features @ self.projection
        neighbours = min(10, max(1, len(features) // (2 * class_count)))
        self._graph = _neighbour_graph(self.points, neighbours)

    def of_neighbours(self, values: Tensor) -> Tensor:
        """The mean of (texts, columns) `values` over each text's neighbours."""
        return self._graph @ values

    def smoothed(self, values: Tensor) -> Tensor:
        smooth = values
        for _ in range(3):
            smooth = 0.3 * values + 0.7 * self.of_neighbours(smooth)
        return smooth


def balanced(features: Tensor, views: Sequence[slice], axes: Sequence[Tensor] = ()) -> Tensor:
    """A matrix that centres, projects each model's vector on any axes, and evens their spreads."""
    axes = axes or [torch.eye(view.stop - view.start) for view in views]
    blocks = []
    for view, own in zip(views, axes, strict=True):
        spread = (features[:, view] @ own).var(dim=0, correction=0).sum().sqrt().clamp(min=1e-6)
        blocks.append(placed(own / spread, view, features.shape[1]))
    blocks[0] *= _MASK_WEIGHT
    return centred(torch.cat(blocks, dim=1), features)


def _neighbour_graph(points: Tensor, count: int) -> Tensor:
    """Sparse (points, points): row i averages the points near i, and those that i is near."""
    unit = normalize(points)
    nearest = [(part @ unit.T).topk(count + 1).indices[:, 1:] for part in unit.split(512)]
    starts = torch.arange(len(unit)).repeat_interleave(count)
    edges = torch.stack([starts, torch.cat(nearest).flatten()])
    edges = torch.cat([edges, edges.flip(0)], dim=1)
    weights = 1 / torch.bincount(edges[0])[edges[0]]
    return torch.sparse_coo_tensor(edges, weights, check_invariants=False).coalesce()
