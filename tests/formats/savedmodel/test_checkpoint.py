"""The checkpoint as TensorFlow writes and reads it, and damaged."""

import random
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
from fuzz import damage

import graphfold
from graphfold.formats.savedmodel import checkpoint, table
from graphfold.formats.savedmodel.schema import BundleEntry, SavedModel
from graphfold.ir.tensor import ArrayTensor
from support.command import refusal
from support.savedmodel import check, export, first_generation, floats, module, save, signature, stored, tf, v1, weights

IDS = tf.TensorSpec([None], tf.int32)
ROWS = [("serving_default", {"i": np.array([0, 4999, 2500, 1666, 1667], np.int32)})]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model/variables").mkdir(parents=True)
    return tmp_path / "model"


def opened(folder):
    return checkpoint.Checkpoint(lambda name: folder / name)


def test_every_type_goes_both_ways(folder):
    numbers = [tf.bool, tf.int8, tf.uint16, tf.int64, tf.float16, tf.bfloat16, tf.float64, tf.complex64]
    tensors = {f"layer/{dtype.name}": tf.cast(weights(3, 2) ** 2 * 9, dtype) for dtype in numbers}
    tensors |= {"scalar": tf.constant(2.5), "empty": tf.zeros([0, 3]), "word": tf.constant("é")}
    tensors |= {"words": tf.constant([["", "a" * 200], ["\0", "b" * 20000]]), "none": tf.constant([], tf.string)}
    prefix, names = str(folder / checkpoint.PREFIX), list(tensors)
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=list(tensors.values())
    )
    read = {name: opened(folder).tensor(name.encode(), b"") for name in names}
    (copy := folder / "copy/variables").mkdir(parents=True)
    checkpoint.write(copy.parent, read | {"encoded": checkpoint.encoded(tensors["words"].numpy())}, None)
    reader = tf.train.load_checkpoint(str(copy / "variables"))
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(read[name].array(), tensor.numpy())
        np.testing.assert_array_equal(reader.get_tensor(name), tensor.numpy())
    np.testing.assert_array_equal(reader.get_tensor("encoded"), tensors["words"].numpy())


def test_an_index_of_many_blocks(folder):
    names = [f"{index}/{'long name ' * 40}" for index in range(1500)]
    tf.raw_ops.SaveV2(
        prefix=str(folder / checkpoint.PREFIX), tensor_names=names, shape_and_slices=[""] * 1500, tensors=[*range(1500)]
    )
    source = opened(folder)
    assert [source.tensor(name.encode(), b"").array() for name in names] == [*range(1500)]


def test_any_box_of_a_partitioned_variable(folder):
    whole, cuts = weights(9000, 6), {"0,70:-": np.s_[:70], "70,8930:0,2": np.s_[70:, :2], "70,8930:2,4": np.s_[70:, 2:]}
    specs, parts = [f"9000 6 {cut}" for cut in cuts], [whole[cut] for cut in cuts.values()]
    tf.raw_ops.SaveV2(
        prefix=str(folder / checkpoint.PREFIX), tensor_names=["w"] * 3, shape_and_slices=specs, tensors=parts
    )
    for spec, expected in {"": whole, "9000 6 60,8000:1,3": whole[60:8060, 1:4], specs[1]: parts[1]}.items():
        np.testing.assert_array_equal(opened(folder).tensor(b"w", spec.encode()).array(), expected)


def test_partitioned_variables_of_tensorflow_1(tmp_path):
    with first_generation() as session:
        i = v1.placeholder(tf.int32, [None])
        rows = v1.get_variable("rows", [5000, 12], partitioner=v1.fixed_size_partitioner(3), use_resource=False)
        save(
            session,
            tmp_path / "model",
            {"serving_default": signature({"i": i}, {"y": v1.nn.embedding_lookup(rows, i)})},
        )
    assert len(stored(check(tmp_path / "model", ROWS))) == 3


def test_shards_and_strings(folder):
    m = module(rows=weights(5000, 12), few=tf.Variable(["x", "y"]), many=tf.Variable([f"{n:20}" for n in range(5000)]))
    serve = tf.function(lambda i: {"y": tf.gather(m.rows, i), "name": tf.gather(m.many, i) + m.few[1]}, autograph=False)
    policy = tf.train.experimental.MaxShardSizePolicy(120_000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(m, str(folder), serve.get_concrete_function(IDS), options)
    assert len(list(folder.glob("variables/*.data-*"))) == 3
    assert stored(check(folder, ROWS)) == [[5000], [5000, 12]]


def test_memory_does_not_grow_with_the_variables(folder):
    m = module(w=weights(2048, 4096))
    export(folder, m, serving_default=lambda x=floats(1, 2048): {"y": x @ m.w * 3})
    tracemalloc.start()
    report = graphfold.optimize_file(folder, folder.with_name("out"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "Mul" not in report.after.ops
    assert peak < 16 << 20


def test_offsets_past_four_gigabytes(folder):
    checkpoint.write(folder, {"w": ArrayTensor(weights(3))}, None)
    index, (shard,) = table.read((folder / checkpoint.INDEX).read_bytes()), folder.glob("variables/*.data-*")
    entry, content = BundleEntry.FromString(index[b"w"]), shard.read_bytes()
    entry.offset = 5 << 30
    with shard.open("wb") as file:  # The hole takes no space.
        file.seek(entry.offset)
        file.write(content)
    (folder / checkpoint.INDEX).write_bytes(table.written(index | {b"w": entry.SerializeToString()}))
    np.testing.assert_array_equal(opened(folder).tensor(b"w", b"").array(), weights(3))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    m = module(w=weights(20, 20), count=0.0, words=tf.Variable(["a", "bc"]))

    def serve(x=floats(None, 20)):
        y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y @ m.w), (0, x))[1]
        return {"y": y + m.count.assign_add(1.0), "words": m.words + "!"}

    folder = tmp_path_factory.mktemp("sample")
    export(folder, m, serving_default=serve, other=lambda x=floats(None, 20): {"y": x @ m.w})
    return folder


def flipped(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("variables.data-00000-of-00001", None, "'variables/variables.data-00000-of-00001', which is missing"),
        ("variables.data-00000-of-00001", lambda data: data[:1000], "00001 is cut short"),
        ("variables.data-00000-of-00001", flipped(500), "00001 is damaged"),
        ("variables.data-00000-of-00001", flipped(-1), "00001 is damaged"),
        ("variables.index", None, "'variables/variables.index', which is missing"),
        ("variables.index", lambda data: data[:-1], "index is cut short or damaged"),
        ("variables.index", flipped(30), "index is cut short or damaged"),
    ],
)
def test_damage_gets_one_line_and_no_result(sample, tmp_path, name, change, complaint):
    file = shutil.copytree(sample, tmp_path / "in") / "variables" / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    assert complaint in refusal("optimize", tmp_path / "in", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def damaged(folder, dice):
    """A file's name and new content. An index is mostly given right checksums, so that the damage gets past them."""
    way, index = dice.random(), table.read((folder / checkpoint.INDEX).read_bytes())
    if way < 0.3:
        key = dice.choice([key for key in index if key])
        fields = damage.with_damaged_fields(BundleEntry.FromString(index[key]), dice)
        key, value = (key, fields) if way < 0.2 else (b"", damage.with_damaged_bytes(index[b""], dice))
        return checkpoint.INDEX, table.written(index | {key: value})
    if way < 0.45:
        file = dice.choice(sorted([*folder.glob("variables/*"), folder / "saved_model.pb"]))
        return file.relative_to(folder), damage.with_damaged_bytes(file.read_bytes(), dice)
    model = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    model.meta_graphs[0].ClearField("object_graph_def")
    model.meta_graphs[0].meta_info_def.ClearField("stripped_op_list")
    return "saved_model.pb", damage.with_damaged_fields(model, dice)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is set from /proc")
def test_damaged_files_give_a_result_or_a_refusal(sample, tmp_path):
    faults, folder = [], shutil.copytree(sample, tmp_path / "in")
    for seed in range(150):
        name, content = damaged(sample, random.Random(seed))
        (folder / name).write_bytes(content)
        if fault := damage.fault_of_run(folder, tmp_path / "out"):
            faults.append(f"{seed}: {fault}")
        shutil.copy(sample / name, folder / name)
    assert faults == []
