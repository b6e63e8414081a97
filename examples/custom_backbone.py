"""Your own torch network as the encoder. Needs the extra `exporter`, but only on the workstation.

python examples/custom_backbone.py encoder.onnx [weights.pt]
edge-sdk learn --home new-home/ --encoder encoder.onnx --class cat images/
"""

import sys

from torch import Tensor, nn

import exporter


class PartsNet(nn.Module):
    """Stands in for a network that you have trained to classify 12 kinds of part."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(block(3, 16), block(16, 32), block(32, 64))
        self.classifier = nn.Linear(64, 12)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(images).mean(dim=(2, 3)))
        return scores


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def main(output: str, checkpoint: str | None = None) -> None:
    # The file is checked against torch, and carries its preprocessing to every device.
    encoder = exporter.build(
        PartsNet(),
        output,
        checkpoint=checkpoint,  # Without one, the weights are random.
        head="classifier",  # Drop this layer: what goes into it is the vector.
        size=96,  # From here on, say how the network's training pictures were prepared.
        squash=True,
        mean=(0.5, 0.5, 0.5),
        std=(0.25, 0.25, 0.25),
    )
    print(f"Wrote {output}: {encoder.dimensions} dimensions, space {encoder.space}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
