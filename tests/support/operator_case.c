#include "operator_case.h"

#include "npy.h"
#include "section.h"
#include "storage.h"

#include "base/file.h"

static const char *array_path(const char *prefix, const char *name)
{
    return test_format("%s.%s.npy", prefix, name);
}

/* Absent if there is no such file. A depth becomes part of the channels, as in a network. */
static planar read_planar(const char *prefix, const char *name, int *depth)
{
    if (!file_exists(array_path(prefix, name))) return (planar){0};
    npy_array array = npy_read(array_path(prefix, name));
    const int *sides = array.sides;
    planar p = array.rank == 5   ? planar_zeros(sides[0], sides[1] * sides[2], sides[3], sides[4])
               : array.rank == 4 ? planar_zeros(sides[0], sides[1], sides[2], sides[3])
                                 : planar_zeros(1, 1, 1, (int)array.data.count);
    memcpy(p.values, array.data.values, array.data.count * sizeof(float));
    if (depth) *depth = array.rank == 5 ? sides[2] : 1;
    return p;
}

static void compare_elements(const char *name, floats ours, floats expected)
{
    for (size_t i = 0; i < ours.count; i++) {
        double value = ours.values[i], wanted = expected.values[i];
        if (fabs(value - wanted) <= 1e-5 + 1e-5 * fabs(wanted)) continue;
        test_case_fail("element %zu of %s is %.8g, not %.8g", i, name, value, wanted);
        return;
    }
}

static void compare(const char *prefix, const char *name, planar result)
{
    floats ours = planar_floats(result), expected = npy_read(array_path(prefix, name)).data;
    assert_int_equal(ours.count, expected.count);
    if (test_type() == DTYPE_F32) {
        compare_elements(name, ours, expected);
        return;
    }
    floats zeros = {test_alloc(ours.count, sizeof(float)), ours.count};
    double off = floats_distance(ours, expected) / floats_distance(zeros, expected);
    double allowed = test_type() == DTYPE_F16 ? 2e-3 : 1e-2;
    (off <= allowed ? test_case_note : test_case_fail)("%s is off by %.2g, with %.2g allowed", name,
                                                       off, allowed);
}

static void run_correlation(const char *prefix, const char *section)
{
    static const char *const names[SECTION_INPUTS] = {"f1", "f2", "coords"};
    planar inputs[SECTION_INPUTS];
    for (int i = 0; i < SECTION_INPUTS; i++) inputs[i] = read_planar(prefix, names[i], NULL);
    const char *text =
        test_format("%s\nlayers=0,1\n%s", section, inputs[2].values ? "coords=2" : "");
    section_result result = section_run(text, inputs, read_planar(prefix, "dy", NULL));
    compare(prefix, "y", result.output);
    for (int i = 0; i < SECTION_INPUTS; i++)
        if (inputs[i].values) compare(prefix, test_format("d%s", names[i]), result.gradients[i]);
}

/* Rounding a larger input to 16 bits moves its exponential by more than any tolerance. */
#define LARGEST_POOLED_IN_16_BITS 64

static void run_single_input(const char *prefix, const char *section)
{
    int depth = 1;
    planar inputs[SECTION_INPUTS] = {read_planar(prefix, "x", &depth)};
    planar dy = read_planar(prefix, "dy", NULL);
    if (!inputs[0].values) test_fail("there is no %s", array_path(prefix, "x"));
    bool pools = file_exists(array_path(prefix, "dx_paper"));
    double limit = pools ? LARGEST_POOLED_IN_16_BITS : 65504;
    if (test_type() != DTYPE_F32 && floats_largest(planar_floats(inputs[0])) > limit)
        test_skip("its inputs need fp32");
    if (depth > 1) section = test_format("%s\ndepth=%d", section, depth);

    section_result result = section_run(section, inputs, dy);
    compare(prefix, "y", result.output);
    compare(prefix, "dx", result.gradients[0]);
    if (!pools) return;
    result = section_run(test_format("%s\ngradient=paper", section), inputs, dy);
    compare(prefix, "dx_paper", result.gradients[0]);
}

void operator_case_run(const char *prefix)
{
    const char *section = test_read(test_format("%s.cfg", prefix), NULL);
    if (!test_case(0)) return;
    (file_exists(array_path(prefix, "f1")) ? run_correlation : run_single_input)(prefix, section);
}
