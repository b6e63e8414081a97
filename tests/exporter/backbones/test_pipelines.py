"""From image file to vector, encoders agree with the library that their network came from."""

import pytest
import torch
from PIL import Image

import exporter
from edge_sdk.encoder.background import Background
from edge_sdk.encoder.runtime import Encoder
from tests.exporter.networks import Mapper, cosine, seeded

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_background(monkeypatch):
    """Measuring it takes most of a large network's passes, and has no part in a vector."""
    monkeypatch.setattr("exporter.building.export.measure_background", lambda embed: Background())


def assert_agrees(path, pipeline, photo_files):
    encoder = Encoder.open(path)
    for file in photo_files:
        with Image.open(file) as picture, torch.no_grad():
            agreement = cosine(encoder.embed(file), pipeline(picture.convert("RGB")).numpy())
        print(f"{encoder.info.name} {file.name}: cosine {agreement:.5f}")
        assert agreement >= 0.99


def timm_pipeline(model):
    import timm

    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model.eval()
    return lambda picture: model.forward_head(
        model.forward_features(transform(picture)[None]), pre_logits=True
    )


def test_timm_resnet(tmp_path, photo_files):
    import timm

    info = exporter.build("timm:resnet18.a1_in1k", tmp_path / "out.onnx")
    assert info.licence.lower() == "apache-2.0"
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    assert_agrees(tmp_path / "out.onnx", timm_pipeline(model), photo_files)


def test_fine_tuned_checkpoint(tmp_path, photo_files):
    import timm

    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=3)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(3):
        optimiser.zero_grad()
        scores = model(torch.randn(3, 3, 64, 64))
        torch.nn.functional.cross_entropy(scores, torch.arange(3)).backward()
        optimiser.step()
    state = torch.nn.DataParallel(model).state_dict()
    torch.save({"state_dict": state, "optimizer": optimiser.state_dict()}, tmp_path / "tuned.pt")
    exporter.build("resnet18", tmp_path / "out.onnx", checkpoint=tmp_path / "tuned.pt")
    assert_agrees(tmp_path / "out.onnx", timm_pipeline(model), photo_files)


@pytest.mark.parametrize(
    ("repository", "pick"),
    [
        ("microsoft/resnet-50", lambda output: output.pooler_output),
        ("google/vit-base-patch16-224", lambda output: output.last_hidden_state[:, 0]),
    ],
    ids=["resnet-50", "vit-base"],
)
def test_transformers_model(tmp_path, photo_files, repository, pick, caplog):
    from transformers import AutoImageProcessor, AutoModel

    info = exporter.build(f"hf:{repository}", tmp_path / "out.onnx")
    assert info.licence == "apache-2.0"
    assert "cannot describe" not in caplog.text
    model = AutoModel.from_pretrained(repository)
    processor = AutoImageProcessor.from_pretrained(repository)
    assert_agrees(
        tmp_path / "out.onnx",
        lambda picture: pick(model(**processor(images=picture, return_tensors="pt"))),
        photo_files,
    )


def test_custom_module(tmp_path, photo_files):
    from torchvision import transforms

    module = seeded(Mapper).eval()
    steps = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.2)}
    exporter.build(module, tmp_path / "out.onnx", size=64, resize=72, pool="flatten", **steps)
    transform = transforms.Compose(
        [
            transforms.Resize(72),
            transforms.CenterCrop(64),
            transforms.ToTensor(),
            transforms.Normalize(**steps),
        ]
    )
    assert_agrees(tmp_path / "out.onnx", lambda each: module(transform(each)[None]), photo_files)
