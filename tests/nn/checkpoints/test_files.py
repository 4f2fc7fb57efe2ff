import base64
import json
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

import autograd
import nn
from autograd import Value

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(20, 3)), RNG.integers(0, 2, 20)

OPTIMIZERS = {
    nn.SGD: {"lr": 0.05, "momentum": 0.8, "dampening": 0.1, "weight_decay": 0.01},
    nn.RMSprop: {"lr": 0.003, "alpha": 0.9, "momentum": 0.5, "centered": True},
    nn.Adam: {"lr": 0.02, "betas": (0.8, 0.9), "eps": 1e-6, "amsgrad": True},
    nn.AdamW: {"lr": 0.02, "weight_decay": 0.3},
}


def network(seed=0, sizes=(4, 2)):
    return nn.MLP(3, sizes, "tanh", "softmax", bias_init="normal", seed=seed)


def weights(model):
    return [weight.data for weight in model.parameters()]


def trained(path):
    model = network()
    optimizer = nn.Adam(model.parameters(), 0.01)
    nn.fit(model, X, Y, optimizer=optimizer, epochs=1, compile=False)
    nn.save(path, model, optimizer)
    return model, optimizer


def rewrite(path, change):
    """Change a file's contents or tensors, and give it the checksum that the documented format asks for."""
    with safe_open(path, "numpy") as file:
        header = file.metadata()
    tensors, contents = safetensors.numpy.load_file(path), json.loads(header["contents"])
    change(contents, tensors)
    header["contents"] = json.dumps(contents)
    parts = [f"{name}{x.shape}".encode() + x.tobytes() for name, x in sorted(tensors.items())]
    header["crc32"] = f"{zlib.crc32(header['contents'].encode() + b''.join(parts)):08x}"
    path.write_bytes(safetensors.numpy.save(tensors, header))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("sizes", "activation", "output"),
    [
        ([1], "relu", None),
        ([4, 3, 1], ["gelu", None], "sigmoid"),
        ([4, 2], Value.tanh, autograd.softmax),
        ([4, 2], autograd.silu, "linear"),
    ],
)
def test_an_mlp_is_rebuilt_from_its_file(path, sizes, activation, output):
    model = nn.MLP(3, sizes, activation, output, bias_init="normal", seed=0)
    nn.save(str(path), model)
    loaded = nn.load(str(path))
    assert weights(loaded) == weights(model)
    assert np.array_equal(loaded.predict(X[:1]), model.predict(X[:1]))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("options", [{}, {"compile": False}], ids=["compiled", "eager"])
def test_five_epochs_and_five_more_after_loading_give_the_bits_of_ten(path, kind, options):
    def train(model, optimizer, epochs):
        nn.fit(model, X, Y, optimizer=optimizer, epochs=epochs, batch_size=8, shuffle=False, **options)

    whole, first, second = network(), network(), network(seed=1)
    train(whole, kind(whole.parameters(), **OPTIMIZERS[kind]), 10)
    before, after = kind(first.parameters(), **OPTIMIZERS[kind]), kind(second.parameters())
    train(first, before, 5)
    nn.save(path, first, before)
    assert nn.load(path, second, after) is second
    assert {name: getattr(after, name) for name in OPTIMIZERS[kind]} == OPTIMIZERS[kind]
    train(second, after, 5)
    assert weights(second) == weights(whole)


def test_state_follows_its_weight_whatever_the_order_of_the_optimisers_parameters(path):
    model, other = network(), network(seed=1)
    before, after = nn.Adam(model.parameters()[::2]), nn.Adam(other.parameters()[::2][::-1])
    nn.fit(model, X, Y, optimizer=before, epochs=1, compile=False)
    nn.save(path, model, before)
    nn.load(path, other, after)
    assert after.state["exp_avg"].tolist() == before.state["exp_avg"].tolist()[::-1]


def test_a_users_module_and_optimiser_come_back(path):
    class Scaled(nn.Module):
        def __init__(self, seed):
            self.net, self.scale = network(seed), Value(seed)
            self.again = self.net.layers[0]

    class Sign(nn.Optimizer):
        def __init__(self, params, size):
            super().__init__(params, 0.1)
            self.size, self.shape = size, np.sign

    model, other = Scaled(1), Scaled(2)
    optimizer = Sign(other.parameters(), 1)
    nn.save(path, model, Sign(model.parameters(), np.float32(0.5)))
    nn.load(path, other, optimizer)
    assert (weights(other), optimizer.size, optimizer.shape) == (weights(model), 0.5, np.sign)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.layers[0], "activation", lambda z: z.sin()),
        lambda model: setattr(model.layers[0].neurons[2], "activation", "relu"),
        lambda model: setattr(model.layers[0].neurons[1], "w", model.layers[0].neurons[0].w),
        lambda model: setattr(model, "temperature", Value(2.0)),
        lambda model: setattr(model, "__class__", type("Own", (nn.MLP,), {})),
    ],
    ids=["function", "mixed", "tied", "extra", "subclass"],
)
def test_an_altered_mlp_loads_only_into_a_model(path, change):
    model, other = network(), network(seed=1)
    change(model), change(other)
    nn.save(path, model)
    with pytest.raises(ValueError, match=r"call load\(path, model\)"):
        nn.load(path)
    assert weights(nn.load(path, other)) == weights(model)


def test_a_version_1_file_still_loads():
    path = Path(__file__).with_name("version1.safetensors")
    model = nn.load(path)
    optimizer = nn.SGD(model.parameters())
    nn.load(path, model, optimizer)
    assert repr(model) == "MLP(Layer(2, 2, activation='relu'), Layer(2, 1, activation=None))"
    assert weights(model) == [1, 2, 3, 4, 5, 6, 7, 8, 9]
    assert model([1, 1]).data == 7 * 6 + 8 * 15 + 9
    assert (optimizer.lr, optimizer.momentum, optimizer.nesterov, optimizer.steps) == (0.25, 0.5, True, 3)
    assert optimizer.state["momentum_buffer"].tolist() == [-1, -2, -3, -4, -5, -6, -7, -8, -9]


def test_the_tensors_are_the_state_dict_alone_even_with_an_optimiser(path):
    model, _ = trained(path)
    np.testing.assert_equal(safetensors.numpy.load_file(path), model.state_dict())


@pytest.mark.parametrize("with_optimizer", [False, True])
def test_pytorch_loads_the_file_and_predicts_the_same(path, with_optimizer):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    model, optimizer = trained(path)
    nn.save(path, model, optimizer if with_optimizer else None)
    net = torch.nn.Module()
    net.layers = torch.nn.ModuleList([torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)]).double()
    net.load_state_dict(load_file(path))
    theirs = net.layers[1](net.layers[0](torch.tensor(X)).tanh()).softmax(1)
    np.testing.assert_allclose(model.predict(X), theirs.detach().numpy(), rtol=1e-12)
    save_file(net.state_dict(), path.with_name("theirs"))
    assert weights(nn.load(path.with_name("theirs"), network(seed=1))) == weights(model)


def test_bare_float32_weights_load_into_a_model(path):
    model = network()
    safetensors.numpy.save_file({name: x.astype("f4") for name, x in model.state_dict().items()}, path)
    assert weights(nn.load(path, network(seed=1))) == np.float32(weights(model)).tolist()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGXFSZ")
def test_a_kill_in_the_middle_of_writing_leaves_the_old_file_whole(path):
    trained(path)
    old = path.read_bytes()
    # The system kills a process whose file outgrows the limit, here after a quarter of the weights.
    code = f"""
import resource, signal, nn, safetensors.numpy
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
nn.save({str(path)!r}, nn.MLP(100, [100]))
"""
    assert subprocess.run([sys.executable, "-B", "-c", code]).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == old


def test_a_failed_save_names_the_path_and_leaves_nothing_behind(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        nn.save(tmp_path / "absent" / "model", network())
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        nn.save(tmp_path / "folder", network())
    assert [entry.name for entry in tmp_path.iterdir()] == ["folder"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_again_keeps_a_link_and_the_permissions(path):
    nn.save(path, network())
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    nn.save(link, network(seed=1))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert weights(nn.load(path)) == weights(network(seed=1))


def test_a_file_cut_short_or_with_a_changed_bit_is_refused_and_changes_nothing(path):
    trained(path)
    whole, model = path.read_bytes(), network(seed=1)
    optimizer = nn.Adam(model.parameters())
    cut = [whole[:length] for length in range(0, len(whole), 13)]
    flipped = [whole[:k] + bytes([whole[k] ^ 1 << k % 8]) + whole[k + 1 :] for k in range(0, len(whole), 3)]
    for damaged in [*cut, *flipped, whole + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"cannot load .*model\.safetensors"):
            nn.load(path, model, optimizer)
    assert (weights(model), optimizer.state, optimizer.lr) == (weights(network(seed=1)), {}, 1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda saved: saved.update(lr=-1),
        lambda saved: saved.update(steps="many"),
        lambda saved: saved.update(state=[]),
        lambda saved: saved.pop("trained"),
        lambda saved: saved["settings"].update(params=[], rule="print"),
        lambda saved: saved["settings"].update(betas={"a": 1}),
        lambda saved: saved["state"].update(exp_avg=base64.b64encode(bytes(8)).decode()),
    ],
)
def test_a_malformed_optimiser_is_refused_before_any_weight_changes(path, change):
    trained(path)
    rewrite(path, lambda contents, _: change(contents["optimizer"]))
    model = network(seed=1)
    optimizer = nn.Adam(model.parameters())
    with pytest.raises(ValueError, match="cannot load") as caught:
        nn.load(path, model, optimizer)
    assert "checksum" not in str(caught.value)
    assert (weights(model), optimizer.steps) == (weights(network(seed=1)), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_files_that_claim_a_huge_model_are_refused_under_a_memory_cap(tmp_path):
    huge = 10**9
    changes = [
        lambda contents, tensors: tensors.update({"layers.0.weight": np.empty((0, huge))}),
        lambda contents, tensors: tensors.update({"layers.1.weight": np.empty((huge, 0))}),
        lambda contents, tensors: contents.update(activations=["relu"] * 10**5),
        lambda contents, tensors: tensors.update(
            {"layers.0.weight": np.ones((30_000, 1)), "layers.1.weight": np.ones((30_000, 1))}
        ),
    ]
    for k, change in enumerate(changes):
        nn.save(tmp_path / str(k), network())
        rewrite(tmp_path / str(k), change)
    header = json.dumps({"w": {"dtype": "F64", "shape": [huge, 9], "data_offsets": [0, 72 * huge]}}).encode()
    (tmp_path / "tensor").write_bytes(struct.pack("<Q", len(header)) + header)
    (tmp_path / "header").write_bytes(struct.pack("<Q", 2**60) + header)
    code = f"""
import pathlib, resource, nn, safetensors.numpy
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 100 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in pathlib.Path({str(tmp_path)!r}).iterdir():
    try:
        nn.load(path)
    except ValueError:
        print("refused")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["refused"] * 6


def test_a_file_that_does_not_fit_says_how(path):
    trained(path)
    model, wider = network(seed=1), network(sizes=(4, 3))
    for arguments, message in [
        ([wider], r"layers.1.weight has shape \(3, 4\) in this model, got \(2, 4\)"),
        ([network(sizes=(4, 2, 2))], "missing.*layers.2.bias"),
        ([model, nn.AdamW(model.parameters())], "state of Adam, got AdamW"),
        ([model, nn.Adam(model.parameters()[1:])], "trained other weights"),
        ([model, nn.Adam(wider.parameters())], "not this model's"),
        ([wider, nn.Adam(wider.parameters())], "trained other weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.load(path, *arguments)
    nn.save(path, network())
    with pytest.raises(ValueError, match="holds no optimiser"):
        nn.load(path, model, nn.Adam(model.parameters()))
    assert (weights(model), weights(wider)) == (weights(network(seed=1)), weights(network(sizes=(4, 3))))


def test_another_version_a_missing_file_and_swapped_arguments_are_named(path):
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        nn.load(path)
    with pytest.raises(IsADirectoryError if sys.platform != "win32" else OSError):
        nn.load(path.parent)
    with pytest.raises(TypeError, match="path comes first"):
        nn.save(network(), path)
    safetensors.numpy.save_file(network().state_dict(), path, {"gradlet_version": "2"})
    with pytest.raises(ValueError, match="version 2, and this gradlet reads 1"):
        nn.load(path)
