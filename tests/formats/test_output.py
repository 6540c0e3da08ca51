"""Nothing is lost: whenever writing stops, the old model or the new one is there whole."""

import os
import re
import stat
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from fuzz.damage import capped

import graphfold
from graphfold.errors import GraphfoldError, OptionError
from graphfold.formats import onnx as onnx_format
from graphfold.formats import output
from graphfold.formats.graphdef.schema import GraphDef
from graphfold.ir.tensor import ArrayTensor, deferred
from support.onnx import ops, parse, weights

A, B = weights(600), weights(600, seed=1)


def model():
    """The result has other weights at other offsets, so a model beside the wrong data file shows."""
    return parse("g (float[600] x) => (float[600] y) { n = Neg(b) s = Max(x, n) y = Mul(s, a) }", a=A, b=B)


def saved(path, location=None):
    onnx.save(model(), path, save_as_external_data=location is not None, location=location)
    return path


def is_whole(path):
    loaded = onnx.load(path, load_external_data=False)
    found = set()
    for tensor in loaded.graph.initializer:
        place = {entry.key: entry.value for entry in tensor.external_data}
        data = (path.parent / place["location"]).read_bytes()[int(place["offset"]) :] if place else tensor.raw_data
        found.add(data[: A.nbytes])
    return found == {A.tobytes(), (B if "Neg" in ops(loaded) else -B).tobytes()}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("location", [None, "m.onnx.data", "weights.bin"])
def test_a_model_is_optimized_in_place(tmp_path, location):
    path = saved(tmp_path / "m.onnx", location)
    graphfold.optimize_file(path, path)
    assert (ops(onnx.load(path)), is_whole(path)) == ("Max Mul", True)
    assert not [name for name in names(tmp_path) if name.startswith(".")]


@pytest.mark.parametrize("location", [None, "m.onnx.data"])
def test_a_full_disk_leaves_the_old_files(tmp_path, location):
    saved(tmp_path / "m.onnx", location)
    before = contents(tmp_path)
    code = """
        import resource, sys
        from graphfold.cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        sys.exit(main(["optimize", "m.onnx", "m.onnx"]))
    """
    result = capped(code, tmp_path)
    assert (result.returncode, result.stderr) == (2, "graphfold: cannot write m.onnx: file too large\n")
    assert contents(tmp_path) == before


def watch(monkeypatch, action):
    """Calls `action` before and after each step that changes a folder."""
    for name in ("replace", "unlink", "hardlink_to", "open"):

        def watched(path, *arguments, step=getattr(Path, name), name=name, **keywords):
            if name == "open" and arguments[:1] != ("xb",):
                return step(path, *arguments, **keywords)
            action(name)
            result = step(path, *arguments, **keywords)
            if name == "replace":
                action(name)
            return result

        monkeypatch.setattr(Path, name, watched)


@pytest.mark.parametrize("target", ["m.onnx", "old.onnx"])
def test_a_kill_at_any_step_leaves_whole_models(tmp_path, monkeypatch, target):
    """A kill leaves the folder as it is at that moment."""
    paths, moments = [saved(tmp_path / name, f"{name}.data") for name in ("m.onnx", "old.onnx")], []
    watch(monkeypatch, lambda step: moments.append(all(map(is_whole, paths))))
    graphfold.optimize_file(paths[0], tmp_path / target)
    assert len(moments) > 8
    assert all(moments)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(5, "Input/output error")], ids=repr)
@pytest.mark.parametrize("moment", range(10))
def test_an_interruption_at_any_step_leaves_a_whole_model(tmp_path, monkeypatch, moment, failure):
    path, steps = saved(tmp_path / "m.onnx", "m.onnx.data"), []

    def interrupt(step):
        steps.append(step)
        if len(steps) == moment + 1:
            raise failure

    watch(monkeypatch, interrupt)
    try:
        graphfold.optimize_file(path, path)
    except KeyboardInterrupt, GraphfoldError:
        assert steps[moment] != "unlink"
    else:
        assert steps[moment] == "hardlink_to"  # A copy does as well.
    assert is_whole(path)
    needed = {
        entry.value for t in onnx.load(path, load_external_data=False).graph.initializer for entry in t.external_data
    }
    assert set(names(tmp_path)) <= {"m.onnx", "m.onnx.data", *(needed if isinstance(failure, OSError) else ())}


def test_the_data_file_of_the_original_is_spared(tmp_path):
    """As when a model has been renamed to make room for the result."""
    source, target = saved(tmp_path / "original.onnx", "m.onnx.data"), tmp_path / "m.onnx"
    graphfold.optimize_file(source, target)
    assert names(tmp_path) == ["m.onnx", "m.onnx.1.data", "m.onnx.data", "original.onnx"]
    assert is_whole(source) and is_whole(target)
    with pytest.raises(OptionError, match="holds weights"):
        graphfold.optimize_file(source, tmp_path / "m.onnx.data")


@pytest.mark.parametrize("target", ["snapshot/model.onnx", "out.onnx"])
def test_a_cache_of_links_is_read_and_left_as_it_is(tmp_path, target):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    saved(snapshot / "model.onnx", "model.onnx.data")
    for name, digest in {"model.onnx": "3f9a", "model.onnx.data": "c07e"}.items():
        (snapshot / name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../blobs/{digest}")
    before = contents(blobs)
    graphfold.optimize_file(snapshot / "model.onnx", tmp_path / target, verify=True)
    assert (ops(onnx.load(tmp_path / target)), is_whole(tmp_path / target)) == ("Max Mul", True)
    assert contents(blobs) == before


def test_external_tensors_that_no_rule_reads_move_too(tmp_path):
    proto = model()
    extra = proto.training_info.add().algorithm.initializer.add(name="momentum", data_type=1, dims=[600])
    extra.data_location = onnx.TensorProto.EXTERNAL
    extra.external_data.add(key="location", value="momentum.bin")
    (tmp_path / "momentum.bin").write_bytes((A * 2).tobytes())
    onnx.save(proto, tmp_path / "m.onnx")
    (tmp_path / "new").mkdir()
    graphfold.optimize_file(tmp_path / "m.onnx", tmp_path / "new/m.onnx")
    moved = onnx.load(tmp_path / "new/m.onnx").training_info[0].algorithm.initializer[0]
    assert np.array_equal(onnx.numpy_helper.to_array(moved, str(tmp_path / "new")), A * 2)


def test_weights_that_no_longer_fit_go_outside(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_format, "MAX_MESSAGE_BYTES", 2000)
    graphfold.optimize_file(saved(tmp_path / "m.onnx"), tmp_path / "out.onnx")
    assert ("out.onnx.data" in names(tmp_path), is_whole(tmp_path / "out.onnx")) == (True, True)


def test_a_replaced_file_keeps_its_permissions_and_lends_them_to_its_data(tmp_path):
    path = saved(tmp_path / "m.onnx")
    path.chmod(0o600)
    graphfold.optimize_file(path, path, external_data=True)
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600, 0o600]


def test_a_pipe_is_written_into(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    graphfold.optimize_file(saved(tmp_path / "m.onnx"), pipe)
    reader.join()
    assert (pipe.is_fifo(), ops(onnx.load_from_string(received[0]))) == (True, "Max Mul")
    with pytest.raises(OptionError, match="ordinary files"):
        graphfold.optimize_file(tmp_path / "m.onnx", pipe, external_data=True)


def test_a_message_is_left_untouched_and_gives_what_its_file_gives(tmp_path):
    proto = parse("g (float[3,40] x) => (float[3,30] y) { t = Transpose(w) m = MatMul(x, t) y = MatMul(m, v) }")
    proto.graph.initializer.extend(map(onnx.numpy_helper.from_array, [weights(50, 40), weights(50, 30)], "wv"))
    proto.graph.initializer[1].doc_string = proto.doc_string = "kept"
    before = proto.SerializeToString()
    (tmp_path / "m.onnx").write_bytes(before)
    graphfold.optimize_file(tmp_path / "m.onnx", tmp_path / "out.onnx")
    assert graphfold.optimize(proto) == onnx.load(tmp_path / "out.onnx")
    assert proto.SerializeToString() == before


def test_unknown_fields_of_a_message_survive():
    unknown = b"\xf8\x3e\x07"
    proto = onnx.load_from_string(model().SerializeToString() + unknown)
    assert graphfold.optimize(proto).SerializeToString().endswith(unknown)


@pytest.mark.parametrize(("name", "syncs"), [("in.onnx", 1), ("out.onnx", 0)])
def test_only_a_model_that_replaces_its_original_is_synced(tmp_path, monkeypatch, name, syncs):
    synced = []
    monkeypatch.setattr("os.fsync", synced.append)
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Sin(x) }"), tmp_path / "in.onnx")
    graphfold.optimize_file(tmp_path / "in.onnx", tmp_path / name)
    assert len(synced) == syncs


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a folder for files under /dev")
def test_a_link_under_dev_is_no_device(tmp_path):
    before = saved(tmp_path / "m.onnx").read_bytes()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        link = Path(folder, "m.onnx")
        link.symlink_to(tmp_path / "m.onnx")
        graphfold.optimize_file(link, link)
        assert (ops(onnx.load(link)), is_whole(link)) == ("Max Mul", True)
    assert (tmp_path / "m.onnx").read_bytes() == before


def test_a_descriptor_is_written_into_unless_it_is_the_input(tmp_path):
    path = saved(tmp_path / "m.onnx")
    with (tmp_path / "out").open("w+b") as out, path.open("r+b") as same:
        (tmp_path / "link").symlink_to(f"/dev/fd/{out.fileno()}")
        graphfold.optimize_file(path, tmp_path / "link")
        assert ops(onnx.load_from_string(out.read())) == "Max Mul"
        with pytest.raises(OptionError, match="descriptor of the model"):
            graphfold.optimize_file(path, f"/dev/fd/{same.fileno()}")
    assert onnx.load(path) == model()


@pytest.mark.parametrize("ending", ["SIGHUP", "SIGTERM", "SIGQUIT"])
@pytest.mark.parametrize(("handler", "status", "written"), [("SIG_DFL", 130, []), ("SIG_IGN", 0, ["out.onnx"])])
def test_a_signal_leaves_no_hidden_file_and_an_ignored_one_stays_so(tmp_path, ending, handler, status, written):
    saved(tmp_path / "m.onnx")
    code = f"""
        import signal, sys
        from graphfold.__main__ import run
        signal.signal(signal.{ending}, signal.{handler})
        def signal_at(event, arguments):  # Once with the files half written, and again as they are removed.
            if event in ("os.chmod", "os.remove"):
                signal.raise_signal(signal.{ending})
        sys.addaudithook(signal_at)
        sys.argv[1:] = "optimize", "m.onnx", "out.onnx"
        open("out.onnx", "w").close()
        run()
    """
    assert capped(code, tmp_path).returncode == status
    assert [name for name, content in contents(tmp_path).items() if name != "m.onnx" and content] == written
    assert names(tmp_path) == ["m.onnx", "out.onnx"]


@pytest.mark.parametrize("location", [None, "m.onnx.data"])
def test_a_report_does_not_need_the_files_that_were_replaced(tmp_path, location):
    """Whether a batch norm could work in another layout depends on its weights."""
    body = "t = Transpose<perm=[0,3,1,2]>(x) b = BatchNormalization(t, v, v, v, v) y = Identity(b)"
    proto = parse(f"g (float[1,4,4,300] x) => (float[1,300,4,4] y) {{ {body} }}", v=abs(weights(300)))
    path = tmp_path / "m.onnx"
    onnx.save(proto, path, save_as_external_data=location is not None, location=location)
    report = graphfold.optimize_file(path, path, report=[tmp_path / "r.html", tmp_path / "r.json"])
    assert len(report.transposes) == 1
    assert report.after.file_bytes == report.written


@pytest.mark.parametrize("code", [code for code in onnx.TensorProto.DataType.values() if code])
def test_text_holds_a_weight_whole_or_is_refused(tmp_path, code):
    items = np.array([b"a", b'"', b""], object) if code == onnx.TensorProto.STRING else np.array([1, 1 / 3, 1])
    array = items.astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    proto = parse("g () => (float[3] y) { y = com.example.Use (w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(array, "w"))
    proto.graph.node[0].doc_string = "Text has no place for this, and does without."
    onnx.save(proto, tmp_path / "m.onnx")
    if re.match(r"COMPLEX|U?INT[24]$|FLOAT[46]E", onnx.TensorProto.DataType.Name(code)):
        with pytest.raises(GraphfoldError, match="can't hold the elements of tensor 'w'"):
            graphfold.optimize_file(tmp_path / "m.onnx", tmp_path / "out.onnxtxt")
        assert names(tmp_path) == ["m.onnx"]
    else:
        graphfold.optimize_file(tmp_path / "m.onnx", tmp_path / "out.onnxtxt")
        (written,) = onnx.parser.parse_model((tmp_path / "out.onnxtxt").read_text()).graph.initializer
        assert onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(written), "w") == proto.graph.initializer[0]


def test_text_without_a_sparse_weight_is_refused(tmp_path):
    proto = parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }")
    parts = map(onnx.numpy_helper.from_array, [np.float32([5]), np.int64([1])], "wi")
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [3]))
    onnx.save(proto, tmp_path / "m.onnx")
    with pytest.raises(GraphfoldError, match="can't hold this model's sparse_initializer"):
        graphfold.optimize_file(tmp_path / "m.onnx", tmp_path / "out.onnxtxt")


def test_text_without_the_unknown_fields_of_a_graphdef_is_refused(tmp_path):
    graph = GraphDef(node=[{"name": "c", "op": "Custom"}])
    graph.node[0].attr["table"].tensor.MergeFromString(b"\xf8\x3e\x07")
    (tmp_path / "g.pb").write_bytes(graph.SerializeToString())
    with pytest.raises(GraphfoldError, match="text can't hold"):
        graphfold.optimize_file(tmp_path / "g.pb", tmp_path / "g.pbtxt")
    assert names(tmp_path) == ["g.pb"]


def test_an_unknown_group_in_a_graphdef_survives(tmp_path):
    content = GraphDef(node=[{"name": "c", "op": "Custom"}]).SerializeToString() + b"\xa3\x06\x08\x01\xa4\x06"
    (tmp_path / "g.pb").write_bytes(content)
    graphfold.optimize_file(tmp_path / "g.pb", tmp_path / "out.pb")
    assert (tmp_path / "out.pb").read_bytes() == content


def test_pieces_keep_their_order_when_two_threads_write_them(tmp_path):
    arrays = [np.full(size, number, np.int32) for number, size in enumerate([3, 1_500_000, 70_000, 2_000_000] * 3)]
    output.write(tmp_path / "out", [piece for array in arrays for piece in (b"|", ArrayTensor(array))])
    assert (tmp_path / "out").read_bytes() == b"".join(b"|" + array.tobytes() for array in arrays)


@pytest.mark.parametrize("place", range(3))
def test_a_weight_that_fails_in_either_thread_leaves_no_file(tmp_path, place):
    pieces = [ArrayTensor(np.zeros(2_000_000, np.float32))] * 3
    pieces[place] = deferred(pieces[0].dtype, pieces[0].shape, lambda box: 1 / 0, [])
    with pytest.raises(ZeroDivisionError):
        output.write(tmp_path / "out", pieces)
    assert not list(tmp_path.iterdir())
