/* How large an input may be. Each limit is well above real use, and input past it is refused before
 * any work is spent on it. docs/troubleshooting.md lists them, with the ranges of the cfg's keys.
 */
#pragma once

enum {
    LIMIT_STREAM_BYTES = 1 << 28, /* of a pipe or a device that is read as a file */
    LIMIT_LINE_BYTES = 1 << 20,
    LIMIT_YAML_BYTES = 1 << 20,
    LIMIT_YAML_BRACKETS = 1000,
    LIMIT_SECTION_KEYS = 1000,
    LIMIT_LAYERS = 10000,
    LIMIT_UNROLLED_LAYERS = 20000,
    LIMIT_IMAGE_PIXELS = 1 << 28,
    LIMIT_IMAGE_BOXES = 100000,
};
