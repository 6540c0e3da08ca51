"""A model reads no file outside its folder, holds none open, and notices one that changes."""

import os

import numpy as np
import onnx
import pytest
from fuzz.damage import capped

import graphfold
from graphfold import formats
from graphfold.errors import ModelError
from graphfold.formats.document import Request
from graphfold.formats.graphdef.schema import GraphDef
from support.onnx import parse, weights

W = weights(600)


def saved(path, location=None):
    model = parse("g (float[600] x) => (float[600] y) { i = Identity(x) y = Mul(i, w) }", w=W)
    (path.parent / (location or path.name)).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=location is not None, location=location)
    return path


def saved_graphdef(path):
    graph = GraphDef()
    node = graph.node.add(name="w", op="Const")
    node.attr["dtype"].type = node.attr["value"].tensor.dtype = 1
    node.attr["value"].tensor.tensor_shape.dim.add(size=W.size)
    node.attr["value"].tensor.tensor_content = W.tobytes()
    path.write_bytes(graph.SerializeToString())
    return path


def move_and_link(path, place):
    place.parent.mkdir(parents=True, exist_ok=True)
    path.rename(place)
    path.symlink_to(place)


@pytest.mark.parametrize(
    "moves",
    [
        {"model/data/w.bin": "private/w.bin"},
        {"model/data": "private"},
        {"model/data/w.bin": "model-private/w.bin"},
        {"model/data/w.bin": "blobs/w"},
        {"model/data/w.bin": "one/blobs/w", "model/m.onnx": "other/blobs/m"},
        {"model/data/w.bin": "private/w", "model/m.onnx": "private/m"},
    ],
    ids=str,
)
def test_a_link_that_leaves_the_folder_is_refused(tmp_path, moves):
    path = saved(tmp_path / "model/m.onnx", "data/w.bin")
    for old, new in moves.items():
        move_and_link(tmp_path / old, tmp_path / new)
    with pytest.raises(ModelError, match=r"'data/w\.bin', which a link takes outside the model's folder"):
        graphfold.optimize_file(path, tmp_path / "out.onnx")
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(
    "moves",
    [
        {"model/data/w.bin": "model/other.bin"},
        {"model": "elsewhere"},
        {"model/m.onnx": "elsewhere/m.onnx"},
        {"model/data/w.bin": "blobs/w", "model/m.onnx": "blobs/m"},
    ],
    ids=str,
)
def test_a_link_that_stays_with_the_model_is_followed(tmp_path, moves):
    path = saved(tmp_path / "model/m.onnx", "data/w.bin")
    for old, new in moves.items():
        move_and_link(tmp_path / old, tmp_path / new)
    graphfold.optimize_file(path, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_bytes() == W.tobytes()


def overwrite(path):
    """As `cp -p` does, with a file of the same size and date."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The clock of a file system is coarse.
        path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("change", [overwrite, lambda path: os.truncate(path, 100), os.unlink])
@pytest.mark.parametrize("name", ["inline.onnx", "w.bin", "graph.pb"])
def test_an_input_that_changes_during_the_run_is_refused(tmp_path, name, change):
    sources = {
        "inline.onnx": saved(tmp_path / "inline.onnx"),
        "w.bin": saved(tmp_path / "external.onnx", "w.bin"),
        "graph.pb": saved_graphdef(tmp_path / "graph.pb"),
    }
    document = formats.load(sources[name], Request())
    change(tmp_path / name)
    with pytest.raises(ModelError, match=f"{name} (was changed|can no longer be read)"):
        document.save(tmp_path / "out.pb")
    with pytest.raises(ModelError, match=name):
        document.to_bytes()
    assert not [*tmp_path.glob("out*"), *tmp_path.glob(".*")]


def test_many_data_files_and_live_reports_need_few_descriptors(tmp_path):
    parts = {f"w{index}": W + index for index in range(60)}
    model = parse(f"g (float[600] x) => (float[36600] y) {{ y = Concat<axis=0>(x, {', '.join(parts)}) }}", **parts)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    saved_graphdef(tmp_path / "g.pb")
    code = """
        import resource, graphfold
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
        reports = [graphfold.optimize_file("m.onnx", "out.onnx"), *(graphfold.inspect("g.pb") for _ in range(20))]
    """
    assert capped(code, tmp_path).stderr == ""
    written = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "out.onnx").graph.initializer)
    assert np.array_equal(np.concatenate(list(written)), np.concatenate(list(parts.values())))
