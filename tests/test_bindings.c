/* Darknet's library functions, through ctypes. */
#include "support/python.h"

PYTHON_SUITE("tests/test_bindings.py")
