import copy
import math

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from kpt import InputError, reptile


def pull(start=0.0):
    """One weight, which each example pulls toward itself."""
    module = nn.Linear(1, 1, bias=False)
    nn.init.constant_(module.weight, start)
    seen = []

    def loss_of(batch):
        seen.append(batch[0])
        return (module.weight.sum() - batch[0]) ** 2 / 2

    return module, loss_of, torch.optim.SGD(module.parameters(), lr=0.1), seen


@pytest.mark.parametrize("beta", [1.0, 0.3])
def test_the_update_rule(beta):
    module, loss_of, optimizer, seen = pull(0.2)
    reptile(module, [[0.9], [-0.5]], loss_of, optimizer, rounds=3, k=5, m=4, beta=beta)
    weight = 0.2
    for start in range(0, 60, 20):
        targets = seen[start : start + 20 : 5]
        assert seen[start : start + 20] == [each for each in targets for _ in range(5)]
        adapted = [target + (weight - target) * 0.9**5 for target in targets]
        weight += beta * sum(each - weight for each in adapted) / 4
    assert set(seen) == {0.9, -0.5}
    assert module.weight.item() == pytest.approx(weight, abs=1e-6)


def test_pooling_is_plain_training_with_as_many_steps():
    module, loss_of, optimizer, seen = pull()
    reptile(module, [[0.5], [-0.3, 0.1]], loss_of, optimizer, rounds=3, pooled=True)
    weight = 0.0
    for target in seen:
        weight += 0.1 * (target - weight)
    assert sorted(seen) == sorted([0.5, -0.3, 0.1] * 20)
    assert module.weight.item() == pytest.approx(weight, abs=1e-6)


@pytest.mark.parametrize(("sampling", "share"), [("proportional", 0.9), ("uniform", 0.5)])
def test_sampling(sampling, share):
    module, loss_of, optimizer, seen = pull()
    reptile(module, [[1] * 9, [0]], loss_of, optimizer, rounds=100, k=1, sampling=sampling)
    assert sum(seen) / len(seen) == pytest.approx(share, abs=0.07)


def test_an_interrupted_run_continues_to_the_same_weights(tmp_path):
    def run(stop=None, rounds=6, **options):
        torch.manual_seed(0)
        module = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        tasks, steps = [list(torch.randn(size, 2)) for size in (6, 10)], []
        optimizer = torch.optim.Adam(module.parameters(), lr=0.01)

        def loss_of(batch):
            steps.append(1)
            if len(steps) == stop:
                raise KeyboardInterrupt
            return module(torch.stack(batch)).square().mean()

        schedule = LambdaLR(optimizer, lambda step: 1 / (1 + step))
        options |= {"rounds": rounds, "batch_size": 2, "schedule": schedule, "checkpoint_every": 2}
        reptile(module, tasks, loss_of, optimizer, **options)
        return module.state_dict(), len(steps)

    path = tmp_path / "run.pt"
    with pytest.raises(KeyboardInterrupt):
        run(stop=70, checkpoint=path)
    resumed, steps = run(checkpoint=path)
    assert steps == 80
    torch.testing.assert_close(resumed, run()[0], rtol=0, atol=0)
    with pytest.raises(InputError, match="not a checkpoint of this run"):
        run(rounds=7, checkpoint=path)
    path.write_text("something else")
    with pytest.raises(InputError, match="not a checkpoint of this run"):
        run(checkpoint=path)


def test_reptile_adapts_to_sine_waves_faster_than_pooling():
    torch.manual_seed(0)
    inputs = torch.linspace(-3, 3, 20)[:, None]
    waves = [
        (0.5 + torch.rand(1)) * (inputs + 2 * math.pi * torch.rand(1)).sin() for _ in range(60)
    ]
    start = nn.Sequential(
        nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
    )

    def train(module, own, **options):
        def loss_of(batch):
            return (module(inputs) - batch[0]).square().mean()

        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
        reptile(module, [[wave] for wave in own], loss_of, optimizer, **options)
        return loss_of(own).item()

    def error_after_five_steps(pooled):
        module = copy.deepcopy(start)
        train(module, waves[:40], rounds=150, pooled=pooled)
        return sum(train(copy.deepcopy(module), [wave], rounds=1, m=1) for wave in waves[40:])

    assert error_after_five_steps(pooled=False) < 0.7 * error_after_five_steps(pooled=True)


@pytest.mark.parametrize(
    ("tasks", "options"), [([], {}), ([[1], []], {}), ([[1]], {"k": 0}), ([[1]], {"sampling": "x"})]
)
def test_bad_arguments(tasks, options):
    module, loss_of, optimizer, _ = pull()
    with pytest.raises(InputError):
        reptile(module, tasks, loss_of, optimizer, rounds=1, **options)
