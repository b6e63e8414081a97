import pytest
import torch
from torch import nn

from exporter.backbones.convnets import GeM, conv4, resnet18


@pytest.mark.parametrize(("size", "dimensions"), [(28, 64), (84, 1600)])
def test_conv4_computes_what_the_papers_order_of_layers_does(size, dimensions):
    papers = nn.Sequential(
        *(
            nn.Sequential(
                nn.Conv2d(inputs, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)
            )
            for inputs in (3, 64, 64, 64)
        )
    )
    for block in papers:
        nn.init.normal_(block[1].weight)  # Negative gains would expose pooling before the norm.
    ours = conv4()
    ours.encoder.load_state_dict(papers.state_dict())
    images = torch.rand(2, 3, size, size)
    assert ours(images)[0].numel() == dimensions
    torch.testing.assert_close(ours(images), papers(images))


def test_resnet18_computes_what_torchvisions_does():
    models = pytest.importorskip("torchvision.models")
    theirs = nn.Sequential(*list(models.resnet18().children())[:-2])
    ours = resnet18()
    ours.encoder.load_state_dict(theirs.state_dict())
    images = torch.rand(2, 3, 64, 64)
    torch.testing.assert_close(ours(images), theirs(images))


def test_gem_runs_from_the_average_to_the_maximum():
    maps = torch.tensor([[[[0.2, 0.4], [0.6, 1.0]]]])
    assert GeM(1)(maps).item() == pytest.approx(0.55)
    assert GeM(60)(maps).item() == pytest.approx(1, abs=0.03)
