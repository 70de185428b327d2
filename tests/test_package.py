"""The package in python/. Usage: test_package.py TEST, as `make test` does for each test_ function."""

import contextlib
import os
import signal
import sys
import tempfile
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

try:
    import numpy as np
except ImportError:
    print("NumPy is not installed")
    sys.exit(77)

import darknet

TARGET = {"device": os.environ["DARKNET_DEVICE"], "precision": os.environ["DARKNET_PRECISION"]}
TINY = "tests/samples/tiny.cfg", "tests/samples/tiny_last.weights"
RANDOM = np.random.default_rng(0)


@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def noise(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def write_ppm(path, rgb):
    path.write_bytes(b"P6 %d %d 255\n" % rgb.shape[1::-1] + rgb.tobytes())
    return path


def open_text(folder, cfg):
    (folder / "n.cfg").write_text(cfg)
    (folder / "n.weights").write_bytes(np.int32([0, 2, 5, 0, 0]).tobytes())
    return darknet.Model(folder / "n.cfg", folder / "n.weights", **TARGET)


def test_any_layout_gives_what_the_file_gives(folder):
    rgb, grey = noise(9, 13, 3), noise(9, 13)
    framed = np.pad(rgb, ((1, 2), (3, 4), (0, 1)))
    with darknet.Model(*TINY, **TARGET) as model:
        expected = model.detect(write_ppm(folder / "a.ppm", rgb), 0)
        assert expected and expected[0].name == model.names[expected[0].class_id]
        for view in (
            rgb,
            framed[1:-2, 3:-4],
            np.asfortranarray(rgb),
            rgb.transpose(2, 0, 1).copy().transpose(1, 2, 0),
            rgb[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
            rgb[..., ::-1].copy()[..., ::-1],
            rgb.repeat(2, 1)[:, ::2],
        ):
            assert model.detect(view, 0) == expected, view.strides
            assert model.detect(view[..., 2::-1], 0, bgr=True) == expected, view.strides
        assert model.detect(rgb, 0, bgr=True) != expected
        spread = np.broadcast_to(grey[..., None], rgb.shape)
        assert model.detect(grey, 0) == model.detect(spread, 0) == model.detect(spread.copy(), 0)


def test_arrays_are_not_copied(folder):
    model, large = darknet.Model(*TINY, **TARGET), noise(1000, 1000, 3)[::-1, 1:, ::-1]
    tracemalloc.start()
    model.detect(large)
    assert tracemalloc.get_traced_memory()[1] < large.size / 10


def test_what_is_no_image_is_refused(folder):
    model = darknet.Model(*TINY, **TARGET)
    with raises(TypeError, "not float64"):
        model.detect(np.zeros((8, 8, 3)))
    with raises(ValueError, "(3, 8, 8)"):
        model.detect(noise(3, 8, 8))
    with raises(TypeError, "in a list"):
        model.detect_batch(noise(8, 8, 3))
    with raises(darknet.Error, "no image"):
        model.detect(noise(0, 8, 3))
    with raises(darknet.Error, "none.jpg"):
        model.detect("none.jpg")
    with raises(darknet.Error, "call detect"):
        model.classify(noise(8, 8, 3))
    assert model.detect_batch([]) == []
    model.close()
    with raises(ValueError, "closed"):
        model.detect(noise(8, 8, 3))


def test_threads_may_share_a_model(folder):
    model, images = darknet.Model(*TINY, **TARGET), noise(40, 8, 8, 3)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda image: model.detect(image, 0), images))
    assert found == [model.detect(image, 0) for image in images]


def test_classes_and_flow_have_their_worked_values(folder):
    pixels = noise(5, 1, 1, 3)
    model = open_text(folder, "[net]\nwidth=1\nheight=1\nchannels=3\n[softmax]\n")
    weights = np.exp(pixels.reshape(5, 3) / 255)
    assert np.allclose(model.classify_batch(pixels), weights / weights.sum(1, keepdims=True))
    route = "[route]\nlayers=image\ngroups=3\ngroup_id=1\n"
    model = open_text(folder, f"[net]\nwidth=4\nheight=4\nchannels=6\n{route}[flow]\n")
    for height in (3, 3, 7):
        first, second = noise(2, height, 5, 3)
        assert np.allclose(model.flow(first, second), np.dstack([first, second])[..., 2:4] / 255)
    with raises(darknet.Error, "of one size"):
        model.flow(first, second[1:])


def test_an_interrupted_training_saves_and_goes_on(folder):
    for i in range(4):
        (folder / f"{i}.txt").write_text(f"{i % 2} 0.5 0.5 0.4 0.4\n")
    paths = [str(write_ppm(folder / f"{i}.ppm", noise(8, 8, 3))) for i in range(4)]
    (folder / "train.list").write_text("\n".join(paths))
    (folder / "a.data").write_text("classes=2\ntrain=train.list\n")
    run = {"data": folder / "a.data", "backup": folder, "steps": 10**8, **TARGET}
    warnings.simplefilter("ignore")

    def press_control_c(now):
        if now.step == 2:
            os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with raises(KeyboardInterrupt):
        darknet.train(TINY[0], progress=press_control_c, **run)
    with raises(ZeroDivisionError):
        darknet.train(TINY[0], folder / "tiny_last.weights", progress=lambda now: 1 / 0, **run)
    stopped = darknet.train(TINY[0], folder / "tiny_last.weights", progress=lambda _: False, **run)
    assert 4 <= stopped.step < stopped.steps and stopped.weights.endswith("_last.weights")
    ended = darknet.train(TINY[0], stopped.weights, **{**run, "steps": stopped.step + 2})
    assert ended.step == ended.steps and ended.metric == "mAP50"
    assert darknet.Model(TINY[0], ended.weights, **TARGET).width == 8

    changed = darknet.train(TINY[0], set=["leaky=mish"], **{**run, "steps": 1})
    with raises(darknet.Error, "mish"):
        darknet.Model(TINY[0], changed.weights, **TARGET)
    assert darknet.Model(folder / "tiny_resolved.cfg", changed.weights, **TARGET).width == 8


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[f"test_{sys.argv[1]}"](Path(scratch))
