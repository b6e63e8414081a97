import json
import sys
from pathlib import Path

import onnx
import pytest
import torch
from PIL import Image
from torch import nn

import exporter
from edge_sdk.encoder.preprocess import prepare, probe_picture
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EdgeError
from exporter import ExportError
from exporter.building.loading import load_network
from exporter.building.space import mint_space
from exporter.options import Options
from tests.exporter.networks import Function, Mapper, Sorter, cosine, seeded


def vector_of(network, picture=None):
    pixels = prepare(picture or probe_picture(), network.preprocessing)
    with torch.no_grad():
        return network.module(torch.from_numpy(pixels))[0].numpy()


def space_of(module, **options):
    network = load_network(module, Options(**{"size": 32, **options}))
    return mint_space(network, vector_of(network))


def test_file_is_plain_static_and_private(tmp_path):
    module = seeded(Mapper).train()
    info = exporter.build(module, str(tmp_path / "out.onnx"), size=32, mean=[0.5], std=[0.25])
    assert module.training
    assert [path.name for path in tmp_path.iterdir()] == ["out.onnx"]
    assert (info.dimensions, info.preprocessing.std) == (24, (0.25,) * 3)

    model = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version == 8
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    ends = [*model.graph.input, *model.graph.output]
    shapes = [[side.dim_value for side in end.type.tensor_type.shape.dim] for end in ends]
    assert shapes == [[1, 3, 32, 32], [1, 24]]
    content = (tmp_path / "out.onnx").read_bytes()
    for local in (".py", sys.prefix, Path(__file__).parent):
        assert str(local).encode() not in content


def test_factory_in_the_working_folder_builds(exporter_command, tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text("from tests.exporter.networks import Sorter as make")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    words = ["--size", 32, "--head", "fc", "--mean", "[0.4, 0.5, 0.6]", "--squash", "--json"]
    built = json.loads(exporter_command("build", "my_nets:make", "-o", "a.onnx", *words).stdout)
    assert built.pop("cosine") >= 0.9999
    assert (built["dimensions"], built["preprocessing"]["mean"]) == (48, [0.4, 0.5, 0.6])
    assert json.loads(exporter_command("inspect", "a.onnx", "--json").stdout) == built
    assert built["space"] in exporter_command("inspect", "a.onnx").stdout


def test_a_factory_file_is_not_mistaken_for_a_module_of_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for width, file in enumerate(("a/net.py", "b/net.py", "c/json.py", "d/net.v2.py"), start=2):
        (path := tmp_path / file).parent.mkdir()
        path.write_text(f"import torch\ndef make(): return torch.nn.Conv2d(3, {width}, 1)")
        assert len(vector_of(load_network(f"{path}:make", Options(size=8)))) == width


def test_the_checkpoint_is_never_overwritten(exporter_command, tmp_path):
    (weights := tmp_path / "weights.pt").write_text("precious")
    with pytest.raises(EdgeError, match="would overwrite"):
        exporter.build("conv4", weights, checkpoint=weights)
    result = exporter_command("build", "conv4", "--checkpoint", weights, "-o", weights)
    assert "would overwrite" in result.stderr
    assert weights.read_text() == "precious"


def test_grey_conv4_keeps_the_length_of_its_vectors(tmp_path, photo_files):
    options = {"grey": True, "normalise": False, "pool": "gem", "size": 56}
    exporter.build("conv4", tmp_path / "out.onnx", **options)
    with Image.open(photo_files[2]) as picture:
        expected = vector_of(load_network("conv4", Options(**options)), picture)
    embedded = Encoder.open(tmp_path / "out.onnx").embed(photo_files[2])
    assert embedded == pytest.approx(expected, abs=1e-5)


def test_space_follows_what_changes_vectors():
    spaces = [
        space_of(seeded(Mapper)),
        space_of(seeded(Mapper, 1)),
        space_of(seeded(Mapper, activation=torch.tanh)),
        *(
            space_of(seeded(Mapper), **option)
            for option in (
                {"size": 48},
                {"resize": 40},
                {"squash": True},
                {"mean": (0.5,)},
                {"pool": "gem"},
                {"normalise": False},
            )
        ),
    ]
    assert len(set(spaces)) == len(spaces)
    assert space_of(nn.DataParallel(seeded(Mapper)), name="other", licence="MIT") == spaces[0]


@pytest.mark.parametrize(
    ("pool", "shape", "expected"),
    [
        ("own", (1, 2, 2, 1), [1.5, 3.5]),
        ("flatten", (1, 2, 2, 1), [1, 2, 3, 4]),
        ("gem", (1, 2, 2, 1), [4.5 ** (1 / 3), 45.5 ** (1 / 3)]),
        ("average", (1, 2, 2), [2, 3]),
        ("class-token", (1, 2, 2), [1, 2]),
        ("own", (1, 4), [1, 2, 3, 4]),
    ],
)
def test_maps_and_tokens_are_pooled(pool, shape, expected):
    module = Function(lambda _: {"features": torch.arange(1.0, 5).reshape(shape)})
    assert vector_of(load_network(module, Options(pool=pool))) == pytest.approx(expected)


def test_new_size_keeps_the_crops_share():
    own = Options(size=224, resize=256)
    assert Options(size=112).over(own).preprocessing("round").resize == 128
    assert Options(size=112, resize=120).over(own).preprocessing("round").resize == 120
    assert Options(squash=True).over(own).preprocessing("round").resize == 224


def test_own_head_is_kept_with_a_warning(caplog):
    assert len(vector_of(load_network(Sorter(), Options()))) == 5
    assert "--head fc" in caplog.text


def test_torchvision_head_is_dropped():
    assert len(vector_of(load_network("torchvision.models:resnet18", Options(size=32)))) == 512


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_module_that_keeps_computed_tensors_builds(tmp_path):
    module = nn.utils.weight_norm(nn.Conv2d(3, 8, 4))
    assert exporter.build(module, tmp_path / "out.onnx", size=8).dimensions == 8


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_torchscript_is_refused_by_name(tmp_path):
    with pytest.raises(ExportError, match="TorchScript"):
        exporter.build(torch.jit.script(nn.Conv2d(3, 8, 4)), tmp_path / "out.onnx")


def _other_when_traced(images):
    return images.flatten(1) + torch.compiler.is_exporting()


REFUSALS = {
    "differs when traced": (_other_when_traced, "does not give torch's vectors"),
    "branches": (lambda x: x if x.sum() > 0 else -x, "cannot trace"),
    "diverged": (lambda x: x * torch.nan, "not finite"),
    "constant": (lambda x: x * 0 + 1, "same vector for every picture"),
    "two outputs": (lambda x: (x, x), "returns a tuple"),
    "wrong size": (lambda x: x.reshape(1, 7), r"\[1, 3, 8, 8\].*--size"),
    "too wide": (lambda x: x.flatten(1).repeat(1, 1000), "--pool average"),
}


@pytest.mark.parametrize(("function", "message"), REFUSALS.values(), ids=REFUSALS)
def test_failure_leaves_the_old_file(tmp_path, function, message):
    (tmp_path / "out.onnx").write_text("old")
    with pytest.raises(ExportError, match=message):
        exporter.build(Function(function), tmp_path / "out.onnx", size=8)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("backbone", "options", "message"),
    [
        ("resnet-18", {}, "unknown. Use timm:NAME"),
        ("timm:no_such_net", {}, "Cannot load timm:no_such_net"),
        ("no_such_module:make", {}, "No module named 'no_such_module'"),
        (f"{Path(__file__).parents[1] / 'networks.py'}:maek", {}, "networks.py has no 'maek'"),
        ("builtins:dict", {}, "gives a dict"),
        ("tests.exporter.networks:Sorter", {"head": "top"}, "Its layers are: body, mix, fc"),
        ("conv4", {"mean": (0.1, 0.2)}, "one finite number a channel"),
        ("conv4", {"mean": (123.7, 116.3, 103.5)}, "divide by 255"),
        ("conv4", {"size": 0}, "whole number"),
        ("conv4", {"pool": "class-token"}, "no class token"),
        ({"weight": 1}, {}, "not a dict"),
    ],
)
def test_wrong_request_is_explained(tmp_path, backbone, options, message):
    with pytest.raises(EdgeError, match=message):
        exporter.build(backbone, tmp_path / "out.onnx", **options)


def tiny_transformer(kind):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 32, "image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    if kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes))
        return model.eval(), transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    text = {key: sizes[key] for key in list(sizes)[:4]}
    config = transformers.CLIPConfig(vision_config=sizes, text_config=text, projection_dim=16)
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    return transformers.CLIPModel(config).eval(), processor


@pytest.fixture
def vit_folder(tmp_path):
    for part in tiny_transformer("vit"):
        part.save_pretrained(tmp_path / "vit")
    return tmp_path / "vit"


def test_vit_at_a_new_size_has_no_resize(vit_folder, tmp_path):
    info = exporter.build(f"hf:{vit_folder}", tmp_path / "out.onnx", size=48)
    assert (info.name, info.dimensions) == ("hf:vit", 32)
    assert "Resize" not in {node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node}


@pytest.mark.parametrize("saved_by", ["save_pretrained", "torch.save"])
def test_transformers_checkpoint_loads_strictly(vit_folder, tmp_path, saved_by):
    tuned, _ = tiny_transformer("vit")
    for weight in tuned.parameters():
        weight.data += 0.01
    path = tmp_path / "model.safetensors"
    if saved_by == "save_pretrained":
        tuned.save_pretrained(tmp_path)
    else:
        torch.save({f"model.{key}": value for key, value in tuned.state_dict().items()}, path)
    loaded = load_network(f"hf:{vit_folder}", Options(), path).module.backbone.model
    torch.testing.assert_close(loaded.state_dict(), tuned.vit.state_dict())

    state = tuned.state_dict() | {"vit.layernorm.weight": torch.ones(3), "vit.new": torch.ones(1)}
    del state["vit.layernorm.bias"]
    torch.save(state, tmp_path / "wrong.pt")
    with pytest.raises(ExportError, match=r"(?s)Missing: layernorm.bias.*new.*weight is \[3\]"):
        load_network(f"hf:{vit_folder}", Options(), tmp_path / "wrong.pt")


def test_clip_gives_its_image_embedding(tmp_path, photo_files):
    model, processor = tiny_transformer("clip")
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    exporter.build(f"hf:{tmp_path}", tmp_path / "out.onnx")
    with Image.open(photo_files[2]) as picture, torch.no_grad():
        inputs = processor(images=picture, return_tensors="pt")
        expected = model(**inputs, input_ids=torch.zeros(1, 2, dtype=int)).image_embeds.numpy()
    assert cosine(Encoder.open(tmp_path / "out.onnx").embed(photo_files[2]), expected) > 0.99


def test_timm_vit_takes_a_new_size_and_pools_only_patches(tmp_path):
    import timm

    model = timm.create_model("test_vit", img_size=64).eval()
    torch.save(model.state_dict(), tmp_path / "tuned.pt")
    network = load_network("timm:test_vit", Options(size=64, pool="average"), tmp_path / "tuned.pt")
    pixels = torch.from_numpy(prepare(probe_picture(), network.preprocessing))
    expected = model.forward_features(pixels)[0, 1:].mean(dim=0).detach().numpy()
    assert vector_of(network) == pytest.approx(expected, abs=1e-5)
