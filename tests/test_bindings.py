"""Drives libdarknet.so through ctypes, as darknet.py and the C# wrappers do.

Usage: DARKNET_LIBRARY=FILE test_bindings.py TEST. `make test` runs each test_ function so.
"""

import contextlib
import ctypes as c
import json
import math
import os
import struct
import sys
import tempfile
from pathlib import Path

SKIPPED = 77
REAL = Path("../shared/real").resolve()
FASTEST = "models/yolo-fastest-1.1/"
MODEL = [f"{FASTEST}yolo-fastest-1.1.{end}".encode() for end in ("cfg", "weights")]
GREEDY_NMS = 1
INT, FLOAT, TEXT, NET = c.c_int, c.c_float, c.c_char_p, c.c_void_p
FLOATS, INTS = c.POINTER(FLOAT), c.POINTER(INT)


def structure(name, **fields):
    return type(name, (c.Structure,), {"_fields_": list(fields.items())})


BOX = structure("box", x=FLOAT, y=FLOAT, w=FLOAT, h=FLOAT)
IMAGE = structure("image", w=INT, h=INT, c=INT, data=FLOATS)
METADATA = structure("metadata", classes=INT, names=c.POINTER(TEXT))
DETECTION = structure(
    "detection",
    bbox=BOX,
    classes=INT,
    best_class_idx=INT,
    prob=FLOATS,
    mask=FLOATS,
    objectness=FLOAT,
    sort_class=INT,
    uc=FLOATS,
    points=INT,
    embeddings=FLOATS,
    embedding_size=INT,
    sim=FLOAT,
    track_id=INT,
)
DETS = c.POINTER(DETECTION)
PAIRS = c.POINTER(structure("det_num_pair", num=INT, dets=DETS))
RECORD = struct.Struct("4If3I3f")

SIGNATURES = {
    "load_network_custom": (NET, TEXT, TEXT, INT, INT),
    "load_network": (NET, TEXT, TEXT, INT),
    "free_network_ptr": (None, NET),
    "network_width": (INT, NET),
    "network_height": (INT, NET),
    "set_batch_network": (None, NET, INT),
    "reset_rnn": (None, NET),
    "cuda_set_device": (None, INT),
    "init_cpu": (None,),
    "get_metadata": (METADATA, TEXT),
    "make_image": (IMAGE, INT, INT, INT),
    "free_image": (None, IMAGE),
    "load_image_color": (IMAGE, TEXT, INT, INT),
    "copy_image_from_bytes": (None, IMAGE, TEXT),
    "letterbox_image": (IMAGE, IMAGE, INT, INT),
    "resize_image": (IMAGE, IMAGE, INT, INT),
    "resize_min": (IMAGE, IMAGE, INT),
    "crop_image": (IMAGE, IMAGE, INT, INT, INT, INT),
    "rgbgr_image": (None, IMAGE),
    "network_predict_ptr": (FLOATS, NET, FLOATS),
    "network_predict_image": (FLOATS, NET, IMAGE),
    "network_predict_image_letterbox": (FLOATS, NET, IMAGE),
    "network_predict_batch": (PAIRS, NET, IMAGE, INT, INT, INT, FLOAT, FLOAT, INTS, INT, INT),
    "get_network_boxes": (DETS, NET, INT, INT, FLOAT, FLOAT, INTS, INT, INTS, INT),
    "make_network_boxes": (DETS, NET, FLOAT, INTS),
    "free_detections": (None, DETS, INT),
    "free_batch_detections": (None, PAIRS, INT),
    "free_ptrs": (None, c.POINTER(TEXT), INT),
    "do_nms_sort": (None, DETS, INT, INT, FLOAT),
    "do_nms_obj": (None, DETS, INT, INT, FLOAT),
    "diounms_sort": (None, DETS, INT, INT, FLOAT, INT, FLOAT),
    "detection_to_json": (TEXT, DETS, INT, INT, c.POINTER(TEXT), c.c_longlong, TEXT),
    "top_k": (None, FLOATS, INT, INT, INTS),
    "init": (INT, TEXT, TEXT, INT, INT),
    "detect_image": (INT, TEXT, c.c_void_p),
    "detect_mat": (INT, TEXT, c.c_size_t, c.c_void_p),
    "dispose": (INT,),
    "get_device_count": (INT,),
    "get_device_name": (INT, INT, TEXT),
    "built_with_cuda": (c.c_bool,),
    "built_with_cudnn": (c.c_bool,),
    "built_with_opencv": (c.c_bool,),
}


def open_library(path):
    library = c.CDLL(str(Path(path).resolve()), c.RTLD_GLOBAL)
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def enter_real_files():
    if not REAL.is_dir():
        print("the reference files in ../shared are absent")
        sys.exit(SKIPPED)
    os.chdir(REAL)


def assert_near(got, expected, tolerance=1e-6):
    assert len(got) == len(expected), (got, expected)
    assert all(abs(a - b) <= tolerance for a, b in zip(got, expected, strict=True)), (got, expected)


@contextlib.contextmanager
def complaint(words):
    """Requires the library to print these words on standard error."""
    with tempfile.TemporaryFile() as caught:
        stderr = os.dup(2)
        os.dup2(caught.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
        caught.seek(0)
        text = caught.read().decode()
    assert words in text, text


def load_text(lib, cfg, floats=()):
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "n.cfg"), Path(folder, "n.weights")
        paths[0].write_text(cfg)
        paths[1].write_bytes(struct.pack(f"5i{len(floats)}f", 0, 2, 5, 0, 0, *floats))
        return lib.load_network(*map(bytes, paths), 0)


def boxes(lib, net, size, threshold, relative=1, letter=0):
    count = INT()
    dets = lib.get_network_boxes(net, *size, threshold, 0.5, None, relative, count, letter)
    return dets, count.value


def rows(dets, count):
    """Class, score and box, for each score that is left."""
    return [
        (k, d.prob[k], d.bbox.x, d.bbox.y, d.bbox.w, d.bbox.h)
        for d in dets[:count]
        for k in range(d.classes)
        if d.prob[k] > 0
    ]


def json_rows(frame):
    return [
        (o["class_id"], o["confidence"], *o["relative_coordinates"].values())
        for o in frame["objects"]
    ]


def assert_same_rows(got, expected, tolerance=1e-4):
    assert_near(sum(got, ()), sum(expected, ()), tolerance)


def stored_frames():
    return json.loads(Path(FASTEST + "expected-detections.json").read_text())


def values(image):
    return image.data[: image.w * image.h * image.c]


def test_images_give_the_stored_detections_in_their_order(lib):
    enter_real_files()
    lib.init_cpu()
    lib.cuda_set_device(0)
    net = lib.load_network_custom(*MODEL, 0, 1)
    meta = lib.get_metadata(f"{FASTEST}coco.data".encode())
    assert (lib.network_width(net), lib.network_height(net), meta.classes) == (320, 320, 80)
    for frame in stored_frames():
        path = frame["filename"].encode()
        image = lib.load_image_color(path, 0, 0)
        assert lib.network_predict_image(net, image)
        dets, count = boxes(lib, net, (image.w, image.h), 0.25)
        lib.diounms_sort(dets, count, meta.classes, 0.45, GREEDY_NMS, 0)
        assert_same_rows(rows(dets, count), json_rows(frame))
        written = json.loads(lib.detection_to_json(dets, count, 80, meta.names, 7, path))
        assert_same_rows(json_rows(written), json_rows(frame))
        assert [o["name"] for o in written["objects"]] == [o["name"] for o in frame["objects"]]
        assert (written["frame_id"], written["filename"]) == (7, frame["filename"])
        lib.free_detections(dets, count)
        lib.free_image(image)
    lib.free_ptrs(meta.names, meta.classes)
    lib.reset_rnn(net)
    lib.free_network_ptr(net)


def test_a_batch_gives_what_its_images_give_alone(lib):
    enter_real_files()
    net = lib.load_network_custom(*MODEL, 0, 2)
    frames = stored_frames()[:2]
    images = [lib.load_image_color(frame["filename"].encode(), 320, 320) for frame in frames]
    floats = (FLOAT * (2 * 3 * 320 * 320))(*values(images[0]), *values(images[1]))
    for _ in range(2):
        pairs = lib.network_predict_batch(
            net, IMAGE(320, 320, 3, floats), 2, 1, 1, 0.25, 0.5, None, 0, 0
        )
        for pair, frame in zip(pairs[:2], frames, strict=True):
            lib.diounms_sort(pair.dets, pair.num, 80, 0.45, GREEDY_NMS, 0)
            assert_same_rows(rows(pair.dets, pair.num), json_rows(frame))
        lib.free_batch_detections(pairs, 2)
        outputs = 20 * 20 * 255
        alone = lib.network_predict_image(net, images[1])[:outputs]
        lib.set_batch_network(net, 2)
        assert_near(lib.network_predict_ptr(net, floats)[outputs : 2 * outputs], alone, 1e-3)


def test_a_classifier_gives_the_stored_top_five(lib):
    enter_real_files()
    folder = b"models/tiny-darknet/"
    net = lib.load_network(folder + b"tiny.cfg", folder + b"tiny.weights", 0)
    meta = lib.get_metadata(folder + b"imagenet.data")
    image = lib.resize_min(lib.load_image_color(b"images/dog.jpg", 0, 0), 224)
    crop = lib.crop_image(image, (image.w - 224) // 2, (image.h - 224) // 2, 224, 224)
    scores = lib.network_predict_image(net, crop)
    best = (INT * 5)()
    lib.top_k(scores, meta.classes, 5, best)
    lines = Path(folder.decode(), "expected-dog-stdout.txt").read_text().splitlines()
    stored = [line.split(": ") for line in lines[-5:]]
    assert [meta.names[i].decode() for i in best] == [name for name, _ in stored]
    assert_near([scores[i] for i in best], [float(score) for _, score in stored], 1e-4)


def test_the_global_detector_agrees_with_the_other_calls(lib):
    enter_real_files()
    path = b"images/dog.jpg"
    net = lib.load_network_custom(*MODEL, 0, 1)
    image = lib.load_image_color(path, 0, 0)
    lib.network_predict_image(net, image)
    dets, count = boxes(lib, net, (image.w, image.h), 0.2, relative=0)
    lib.do_nms_sort(dets, count, 80, 0.4)
    best = {row[2:]: row for row in sorted(rows(dets, count), key=lambda row: row[1])}
    expected = [
        (int(max(x - w / 2, 0)), int(max(y - h / 2, 0)), int(w), int(h), score, k)
        for k, score, x, y, w, h in sorted(best.values(), key=lambda row: -row[1])
    ]

    assert lib.init(*MODEL, 0, 1) == 1
    encoded = Path(path.decode()).read_bytes()
    for detect, *source in (lib.detect_image, path), (lib.detect_mat, encoded, len(encoded)):
        container = c.create_string_buffer(1000 * RECORD.size)
        found = detect(*source, container)
        records = [record[:6] for record in RECORD.iter_unpack(container.raw)]
        assert found > 3
        assert_same_rows(records[:found], expected)
    with complaint("is truncated"):
        assert lib.detect_mat(encoded, len(encoded) // 2, container) == -1
    assert lib.dispose() == 1
    assert (lib.get_device_count() >= 0) == lib.built_with_cuda()


def test_a_letterbox_is_undone_and_uncertainties_are_given(lib):
    biases = [0, -1, 0, -1, 0, -1, 0, -1, 2, -9, 9]
    net = load_text(
        lib,
        "[net]\nwidth=8\nheight=8\nchannels=1\n[avgpool]\n[convolutional]\nfilters=11\n"
        "activation=linear\n[Gaussian_yolo]\nclasses=2\nanchors=4,2\n",
        biases + [0] * 11,
    )
    lib.network_predict_image_letterbox(net, lib.make_image(40, 20, 1))
    dets, count = boxes(lib, net, (40, 20), 0.5, relative=0, letter=1)
    objectness, doubt, chance = (1 / (1 + math.exp(-x)) for x in (2, -1, 9))
    assert_same_rows(rows(dets, count), [(1, objectness * (1 - doubt) * chance, 20, 10, 20, 10)])
    assert_near([dets[0].objectness, *dets[0].uc[:4]], [objectness] + [doubt] * 4, 1e-5)
    assert dets[0].best_class_idx == 1
    room = INT()
    assert lib.make_network_boxes(net, 0.5, room)[0].prob[:2] == [0, 0] and room.value == 1
    assert boxes(lib, net, (40, 20), 0.9)[1] == 0


def test_a_region_gives_every_slot_with_an_objectness_of_one(lib):
    net = load_text(
        lib, "[net]\nwidth=2\nheight=1\nchannels=7\n[region]\nclasses=2\nsoftmax=1\nanchors=1,1\n"
    )
    planes = (FLOAT * 14)(*[0] * 8, -9, 0, 0, 0, 0, math.log(3))
    assert lib.network_predict_ptr(net, planes)
    dets, count = boxes(lib, net, (1, 1), 0.2)
    assert [d.objectness for d in dets[:count]] == [1, 1]
    assert_same_rows(rows(dets, count), [(1, 0.375, 0.75, 0.5, 0.5, 1)])


def test_a_map_of_a_tree_is_refused(lib):
    with tempfile.NamedTemporaryFile("w") as tree:
        print("a -1\nb 0", file=tree, flush=True)
        head = f"[region]\nclasses=2\nnum=1\ntree={tree.name}\n"
        net = load_text(lib, "[net]\nwidth=1\nheight=1\nchannels=7\n" + head)
        assert lib.network_predict_ptr(net, (FLOAT * 7)())
    with complaint("a map is not supported"):
        assert not lib.get_network_boxes(net, 1, 1, 0.1, 0.5, (INT * 200)(), 1, INT(), 0)
    lib.free_network_ptr(net)


def test_each_kind_of_suppression(lib):
    def survivors(suppress, *arguments):
        """The first two boxes have an IoU of 0.6, and a DIoU of about 0.49."""
        scores = [(FLOAT * 2)(*pair) for pair in ((0.9, 0), (0.8, 0.3), (0.1, 0))]
        dets = (DETECTION * 3)(
            *(
                DETECTION(BOX(x, 0, 4, 4), 2, 0, prob, None, objectness)
                for x, prob, objectness in zip((0, 1, 9), scores, (0.5, 0.6, 0.2), strict=True)
            )
        )
        suppress(dets, 3, 2, *arguments)
        return sorted((int(x), k) for k, _, x, *_ in rows(dets, 3))

    everything, by_class = [(0, 0), (1, 0), (1, 1), (9, 0)], [(0, 0), (1, 1), (9, 0)]
    assert survivors(lib.do_nms_sort, 0.55) == by_class
    assert survivors(lib.do_nms_sort, 0.65) == everything
    assert survivors(lib.do_nms_obj, 0.55) == [(1, 0), (1, 1), (9, 0)]
    assert survivors(lib.diounms_sort, 0.55, 0, 1) == everything
    assert survivors(lib.diounms_sort, 0.55, 1, 1) == everything
    assert survivors(lib.diounms_sort, 0.55, 2, 1) == by_class
    assert survivors(lib.diounms_sort, 0.55, 3, 0.6) == by_class


def test_images_are_planar_and_resized_from_corner_to_corner(lib):
    image = lib.make_image(2, 1, 3)
    assert values(image) == [0] * 6
    lib.copy_image_from_bytes(image, bytes([0, 51, 255, 255, 51, 102]))
    assert_near(values(image), [0, 1, 0.2, 0.2, 1, 0.4])
    lib.rgbgr_image(image)
    assert_near(values(lib.resize_image(image, 3, 1)), [1, 0.7, 0.4, 0.2, 0.2, 0.2, 0, 0.5, 1])
    assert_near(values(lib.letterbox_image(image, 2, 3))[:6], [0.5, 0.5, 1, 0.4, 0.5, 0.5])
    assert_near(values(lib.crop_image(image, -1, 5, 4, 1))[:4], [1, 1, 0.4, 0.4])
    assert_near(values(lib.resize_image(image, 1501, 1))[3002:], [i / 1500 for i in range(1501)])


def test_a_failure_is_explained_and_returns_nothing(lib):
    with complaint("load_network_custom: none.cfg: cannot be read"):
        assert lib.load_network_custom(b"none.cfg", None, 0, 1) is None
    with complaint("none.jpg: cannot be read"):
        empty = lib.load_image_color(b"none.jpg", 8, 8)
    with complaint("the network is NULL"):
        assert not lib.network_predict_image(None, empty)
        assert lib.network_predict_batch(None, empty, 2, 1, 1, 0.5, 0.5, None, 0, 0)[1].num == 0
    with complaint("none.data: cannot be read"):
        assert lib.get_metadata(b"none.data").classes == 0
    with complaint("there is no detector"):
        assert lib.detect_image(b"a.jpg", c.create_string_buffer(1)) == -1

    net = load_text(lib, "[net]\nwidth=1\nheight=1\nchannels=6\n[yolo]\nclasses=1\n")
    image = lib.make_image(1, 1, 6)
    assert lib.network_predict_image(net, image) and boxes(lib, net, (1, 1), 0.1)[1] == 1
    image.data[5] = math.inf
    for wrong, words in (
        (empty, "is empty"),
        (lib.make_image(1, 1, 3), "3 channels"),
        (image, "finite"),
    ):
        with complaint(words):
            assert not lib.network_predict_image(net, wrong)
        with complaint("no prediction"):
            assert boxes(lib, net, (1, 1), 0.1)[1] == 0


if __name__ == "__main__":
    globals()[f"test_{sys.argv[1]}"](open_library(os.environ["DARKNET_LIBRARY"]))
