"""Usage: check_onnx.py FOLDER...

Runs each folder's model.onnx on its images.f32 in ONNX Runtime. Every output must be within 1e-4 of
the floats in NAME.f32, as a share of their largest magnitude if that is above 1.
"""

import sys
from pathlib import Path

try:
    import numpy as np
    import onnx
    import onnxruntime
except ImportError:
    print("onnx or onnxruntime is not installed")
    sys.exit(77)


def check(folder: Path) -> bool:
    path = str(folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    shape = session.get_inputs()[0].shape
    images = np.fromfile(folder / "images.f32", np.float32).reshape(-1, *shape[1:])
    passed = True
    results = session.run(None, {"images": images})
    for port, found in zip(session.get_outputs(), results, strict=True):
        assert found.shape == (len(images), *port.shape[1:]), (folder, port.name, found.shape)
        expected = np.fromfile(folder / f"{port.name}.f32", np.float32).reshape(found.shape)
        miss, largest = np.abs(found - expected).max(), np.abs(expected).max()
        good = bool(miss <= 1e-4 * max(largest, 1))
        print("ok" if good else "WRONG", folder.name, port.name, f"{miss:.1e} of {largest:.1e}")
        passed &= good
    return passed


if __name__ == "__main__":
    failures = sum(not check(Path(folder)) for folder in sys.argv[1:])
    sys.exit(failures > 0)
