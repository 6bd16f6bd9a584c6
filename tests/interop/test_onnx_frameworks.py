"""Imported models give their frameworks' outputs, gradients and losses. Each test is skipped without its framework."""

import copy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from imported import Runner, assert_close, outputs_in

NAMES = ["mobilenet", "unet", "transformer", "recurrent", "same"]


def check_case(runner: Runner, model: Path, arrays: Path) -> None:
    theirs = dict(np.load(arrays))
    ours = runner.job("gradient", model, arrays)
    assert isinstance(ours, dict), ours
    for key in ("output", "dx"):
        assert_close(ours[key], theirs[key], 2e-5, key)

    # Exporters rename, transpose, reorder and join weights, so each number is known by its value.
    def weights_in(arrays):
        keys = [key for key in arrays if key.startswith("weight/")]
        return [(arrays[key].ravel(), arrays[key.replace("weight/", "gradient/", 1)].ravel()) for key in keys]

    found = 0
    for weight, expected in weights_in(theirs):
        for values, gradient in weights_in(ours):
            if np.isin(weight, values).all():
                distinct, places, counts = np.unique(values, return_index=True, return_counts=True)
                which = np.searchsorted(distinct, weight)
                single = counts[which] == 1
                assert_close(gradient[places[which]][single], expected[single], 1e-4)
                found += 1
                break
    # Those that an exporter folds with a BatchNorm have other values.
    assert found == len(weights_in(theirs)) or ("mobilenet" in model.name and found >= 5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", ["dynamo", "script-14", "script-20"])
@pytest.mark.parametrize("name", [*NAMES, "encoder"])
def test_pytorch(runner: Runner, tmp_path: Path, name: str, exporter: str) -> None:
    pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    import torch_models

    for model, arrays in torch_models.write_cases(name, exporter, tmp_path):
        check_case(runner, model, arrays)


@pytest.mark.parametrize("name", NAMES)
def test_keras(runner: Runner, tmp_path: Path, name: str) -> None:
    pytest.importorskip("tensorflow")
    pytest.importorskip("tf2onnx")
    import keras_models

    for model, arrays in keras_models.write_cases(name, tmp_path):
        check_case(runner, model, arrays)


def check_against_onnx_runtime(runner: Runner, model: Path, inputs: list[np.ndarray]) -> None:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    expected = session.run(None, {port.name: value for port, value in zip(session.get_inputs(), inputs)})
    for ours, theirs in zip(outputs_in(runner.results("run", model, inputs)), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def check_training(runner: Runner, model: Path, inputs: list[np.ndarray], target: np.ndarray, module, call) -> None:
    import torch

    tensors = [torch.from_numpy(value) for value in inputs]
    loss = torch.nn.functional.cross_entropy if target.dtype == np.int64 else torch.nn.functional.mse_loss
    optimiser = torch.optim.SGD(module.parameters(), 0.01)
    losses = []
    for _ in range(4):
        optimiser.zero_grad()
        value = loss(call(*tensors), torch.from_numpy(target))
        value.backward()
        optimiser.step()
        losses.append(value.item())
    assert losses[0] - losses[-1] > 1e-3
    is_wide = inputs[0].dtype == np.float64
    task = "train in float64" if is_wide else "train" if module.training else "train in test mode"
    ours = runner.results(task, model, inputs, target=target)
    np.testing.assert_allclose(ours["losses"], losses, rtol=0, atol=1e-8 if is_wide else 1e-4)
    module.eval()
    assert_close(ours["output"], call(*tensors).detach().numpy(), 1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", ["dynamo", "script-14"])
def test_an_untrained_model_trains_as_in_pytorch(runner: Runner, tmp_path: Path, exporter: str) -> None:
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    import torch_models

    torch.manual_seed(1)
    module, x, target = torch_models.Fresh().eval(), torch.randn(2, 7, 16), torch.randn(2, 7, 3)
    torch_models.export(module, x, tmp_path / "fresh.onnx", exporter, [0])
    check_training(runner, tmp_path / "fresh.onnx", [x.numpy()], 3 * target.numpy(), module, module)


def sentences(batch: int, length: int) -> list[np.ndarray]:
    """Tokens, a mask and token types."""
    tokens = np.random.default_rng(1).integers(1000, 20000, (batch, length))
    return [tokens, (np.arange(length) < length - 2 * np.arange(batch)[:, None]).astype(np.int64), 0 * tokens]


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.mark.parametrize("shape", [(1, 5), (3, 40)])
def test_minilm_gives_onnx_runtimes_outputs(runner: Runner, shape: tuple[int, int]) -> None:
    check_against_onnx_runtime(runner, minilm(), sentences(*shape))


def test_minilm_trains_as_in_pytorch(runner: Runner) -> None:
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    module = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", use_kernels=False)
    target = np.random.default_rng(2).standard_normal((3, 12, 384), np.float32)
    check_training(runner, minilm(), sentences(3, 12), target, module.eval(), lambda *given: module(*given)[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_resnet_gives_onnx_runtimes_outputs_and_trains_as_in_pytorch(
    runner: Runner, tmp_path: Path, dynamo: bool
) -> None:
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    module = pytest.importorskip("timm").create_model("resnet18.a1_in1k", pretrained=True).eval()
    images = np.random.default_rng(3).standard_normal((4, 3, 96, 96), np.float32)
    model = tmp_path / "resnet.onnx"
    # Otherwise the exporters fold each BatchNorm into its convolution, which leaves another model to train.
    unfolded = {"optimize": False} if dynamo else {"do_constant_folding": False}
    for options in ({}, unfolded):
        torch.onnx.export(module, (torch.from_numpy(images),), model, dynamo=dynamo, verbose=False, **options)
        check_against_onnx_runtime(runner, model, [images])
    # With statistics from so small a batch, a relu that rounds the other way soon moves the loss by 1e-2. PyTorch's
    # own float32 and float64 differ that much, so float32 is compared with the statistics fixed.
    wide = copy.deepcopy(module).double().train()
    check_training(runner, model, [images.astype(np.float64)], np.arange(4), wide, wide)
    check_training(runner, model, [images], np.arange(4), module, module)
