"""darknet.h, for ctypes."""

import ctypes as c
import functools
import os

SONAME = "libdarknet.so.1"
RGB, BGR, GREY = range(3)


class Error(c.Structure):
    _fields_ = (("message", c.c_char * 4096),)


Warn = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)


class Options(c.Structure):
    _fields_ = (
        ("device", c.c_char_p),
        ("precision", c.c_char_p),
        ("names", c.c_char_p),
        ("warn", Warn),
        ("warn_context", c.c_void_p),
    )


class Info(c.Structure):
    _fields_ = (
        ("task", c.c_int),
        ("width", c.c_int),
        ("height", c.c_int),
        ("classes", c.c_int),
        ("names", c.POINTER(c.c_char_p)),
        ("device", c.c_char_p),
    )


class Image(c.Structure):
    _fields_ = (
        ("path", c.c_char_p),
        ("pixels", c.c_void_p),
        ("width", c.c_int),
        ("height", c.c_int),
        ("colours", c.c_int),
        ("row_step", c.c_ssize_t),
        ("pixel_step", c.c_ssize_t),
        ("channel_step", c.c_ssize_t),
    )


DETECTION = "5fiP"  # for the struct module, which reads many far faster than ctypes does


class Detections(c.Structure):
    _fields_ = (("items", c.c_void_p), ("count", c.c_int))


class FlowField(c.Structure):
    _fields_ = (("vectors", c.POINTER(c.c_float)), ("width", c.c_int), ("height", c.c_int))


class Progress(c.Structure):
    _fields_ = (
        ("step", c.c_int64),
        ("steps", c.c_int64),
        ("loss", c.c_double),
        ("metric", c.c_char * 32),
        ("score", c.c_double),
        ("weights", c.c_char * 4096),
    )


Report = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.POINTER(Progress))


class Training(c.Structure):
    _fields_ = (
        ("data", c.c_char_p),
        ("weights", c.c_char_p),
        ("backup", c.c_char_p),
        ("set", c.POINTER(c.c_char_p)),
        ("steps", c.c_int),
        ("seed", c.c_int),
        ("clear", c.c_bool),
        ("progress", Report),
        ("progress_context", c.c_void_p),
    )


@functools.cache
def library() -> c.CDLL:
    try:
        lib = c.CDLL(os.environ.get("DARKNET_LIBRARY", SONAME))
    except OSError as cause:
        fix = "run `make install`, or give the path of libdarknet.so in DARKNET_LIBRARY"
        raise OSError(f"{cause}\n  fix: {fix}") from None
    text, pointer = c.c_char_p, c.c_void_p
    for name, (result, *arguments) in {
        "open": (pointer, text, text, pointer, pointer),
        "close": (None, pointer),
        "describe": (c.POINTER(Info), pointer),
        "detect": (c.c_bool, pointer, pointer, c.c_int, c.c_float, c.c_float, pointer, pointer),
        "classify": (c.c_bool, pointer, pointer, c.c_int, pointer, pointer),
        "flow": (c.c_bool, pointer, pointer, pointer, pointer),
        "train": (c.c_bool, text, pointer, pointer, pointer, pointer),
    }.items():
        function = getattr(lib, f"darknet_{name}")
        function.restype, function.argtypes = result, arguments
    return lib
