/* The Python package. */
#include "support/python.h"

PYTHON_SUITE("tests/test_package.py")
