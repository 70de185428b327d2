/* Small networks against the numbers that Darknet computes for them, and single operators against
 * reference values. Each folder or cfg in $DARKNET_GOLDEN, or else in the two usual folders of
 * ../shared, is a test; docs/testing.md has the formats. */
#include "support/npy.h"
#include "support/operator_case.h"
#include "support/storage.h"

#include "base/file.h"
#include "math/box.h"
#include "train/schedule.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { STEPS = 3, TRUTH_FIELDS = 5, JUMPED_VALUES = 4 };

/* Outputs, deltas and losses, relative to the largest in the file. */
static double tolerance(void)
{
    return test_type() == DTYPE_F32 ? 5e-5 : 32 * storage_rounding(test_type());
}

static const char *chosen_folder(void)
{
    const char *folder = getenv("DARKNET_GOLDEN");
    return folder && *folder ? folder : NULL;
}

static const char *cases_folder(void)
{
    return chosen_folder() ? chosen_folder() : "../shared/compat/golden";
}

static const char *operators_folder(void)
{
    return chosen_folder() ? chosen_folder() : "../shared/design/operator-cases";
}

static const char *case_file(const char *name)
{
    return test_format("%s/%s/%s", cases_folder(), test_name(), name);
}

static void require(const char *what, double found, double allowed)
{
    (found <= allowed ? test_case_note : test_case_fail)("%s is off by %.2g, with %.2g allowed",
                                                         what, found, allowed);
}

/* Taps the layers that have a file PREFIX_N.npy. */
static void choose_taps(plan_request *request, const net *n, const char *prefix)
{
    int *taps = test_alloc((size_t)n->layer_count, sizeof *taps);
    for (int i = 0; i < n->layer_count; i++)
        if (file_exists(case_file(test_format("%s_%d.npy", prefix, i))))
            taps[request->tap_count++] = i;
    if (!request->tap_count)
        test_fail("there is no %s", case_file(test_format("%s_N.npy", prefix)));
    request->taps = taps;
}

static int larger_first(const void *a, const void *b)
{
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

/* The largest error, relative to the largest value, once the `excused` worst are left out. */
static double deviation(floats ours, float sign, floats expected, size_t excused)
{
    assert_int_equal(ours.count, expected.count);
    if (!isfinite(floats_largest(ours) + floats_largest(expected))) return NAN;
    double *errors = test_alloc(ours.count + excused + 1, sizeof *errors);
    for (size_t i = 0; i < ours.count; i++)
        errors[i] = fabsf(sign * ours.values[i] - expected.values[i]);
    qsort(errors, ours.count, sizeof *errors, larger_first);
    return errors[excused] == 0 ? 0 : errors[excused] / floats_largest(expected);
}

/* Darknet's deltas point downhill. A detector's also jump, at overlap thresholds and where the
 * edges of two boxes cross, and bf16's rounding carries a few values over such a jump. */
static void compare_taps(const plan *p, const plan_request *request, const char *prefix)
{
    bool jumps = request->training && plan_get_ports(p)->truth.type == DTYPE_BYTE;
    size_t excused = jumps && request->type == DTYPE_BF16 ? JUMPED_VALUES : 0;
    for (int i = 0; i < request->tap_count; i++) {
        const char *name = test_format("%s_%d.npy", prefix, request->taps[i]);
        floats expected = npy_read(case_file(name)).data, ours = network_tap(p, i, request->batch);
        require(name, deviation(ours, request->training ? -1 : 1, expected, excused), tolerance());
    }
}

static plan *plan_with_input(net *n, const plan_request *request)
{
    plan *p = network_plan(n, request);
    tensor input = plan_get_ports(p)->input;
    floats pixels = npy_read(case_file("input.npy")).data;
    assert_int_equal(pixels.count, (size_t)request->batch * input.w);
    memcpy(plan_feed(p, input), pixels.values, pixels.count * sizeof(float));
    return p;
}

static void check_inference(net *n)
{
    plan_request request = network_request(n, test_type(), false);
    choose_taps(&request, n, "layer");
    plan *p = plan_with_input(n, &request);
    network_run(p);
    compare_taps(p, &request, "layer");
}

static void feed_truth(plan *p, npy_array truth)
{
    tensor port = plan_get_ports(p)->truth;
    const float *row = truth.data.values;
    if (port.type == DTYPE_F32) {
        float *classes = plan_feed(p, port);
        assert_int_equal(truth.data.count, (size_t)truth.sides[0] * port.c);
        for (size_t i = 0; i < truth.data.count; i++)
            classes[i / port.c * port.stride + i % port.c] = row[i];
        return;
    }
    labelled_box *boxes = plan_feed(p, port);
    assert_int_equal(truth.data.count, (size_t)truth.sides[0] * port.w * TRUTH_FIELDS);
    for (size_t i = 0; i < truth.data.count / TRUTH_FIELDS; i++, row += TRUTH_FIELDS)
        boxes[i] = (labelled_box){{row[0], row[1], row[2], row[3]}, (int)row[4]};
}

/* In 16 bits a value can cross an activation's kink, which moves a few weights far. Their error is
 * then measured as a whole, against how far training moved them. */
static void compare_weights(const net *n, floats start)
{
    net *after = network_load(n->device, n->path, case_file("after.weights"));
    floats ours = network_weights(n), expected = network_weights(after);
    require("the count of images seen", fabs((double)n->seen - (double)after->seen), 0);
    if (test_type() == DTYPE_F32)
        require("after.weights", floats_largest_difference(ours, expected), 2e-5);
    else
        require("after.weights", floats_distance(ours, expected) / floats_distance(start, expected),
                4 * sqrt(storage_rounding(test_type())));
}

static void check_training(net *n)
{
    npy_array truth = npy_read(case_file("truth.npy"));
    plan_request request = network_request(n, test_type(), true);
    assert_int_equal(truth.sides[0], request.batch);
    request.max_boxes = truth.sides[1];
    choose_taps(&request, n, "delta");
    plan *p = plan_with_input(n, &request);
    feed_truth(p, truth);

    floats start = network_weights(n);
    int first = (int)(n->seen / (uint64_t)request.batch) + 1;
    char *losses = test_read(case_file("loss.txt"), NULL);
    for (int i = 0; i < STEPS; i++) {
        double loss = network_step(p, first + i, schedule_rate(&n->settings, first + i, 1));
        require(test_format("loss %d", i + 1), fabs(loss / strtod(losses, &losses) - 1),
                tolerance());
        if (i == 0) compare_taps(p, &request, "delta");
    }
    compare_weights(n, start);
}

static void run_case(void)
{
    net *n = network_load(test_device(), case_file("net.cfg"), case_file("net.weights"));
    bool trains = file_exists(case_file("truth.npy")) || file_exists(case_file("after.weights"));
    if (test_case(0)) {
        test_case_describe("inference");
        check_inference(n);
    }
    if (trains && test_case(1)) {
        test_case_describe("training");
        check_training(n);
    }
}

static void report_no_cases(void)
{
    if (!chosen_folder()) test_shared("compat/golden");
    test_fail("%s: holds no cases\n  fix: name a folder that has a folder or a cfg for each",
              cases_folder());
}

static void run_operator_case(void)
{
    operator_case_run(test_format("%s/%s", operators_folder(), test_name()));
}

static bool register_network(const char *folder, char *name)
{
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (*name == '.' || stat(path, &status) != 0 || !S_ISDIR(status.st_mode)) return false;
    test_register(__FILE__, name, run_case, EVERY_TIER);
    return true;
}

static bool register_operator(const char *folder, char *name)
{
    (void)folder;
    char *extension = strrchr(name, '.');
    if (!extension || strcmp(extension, ".cfg") != 0) return false;
    *extension = '\0';
    test_register(__FILE__, name, run_operator_case, EVERY_TIER);
    return true;
}

static int register_each(const char *folder, bool (*try_entry)(const char *folder, char *name))
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort), cases = 0;
    for (int i = 0; i < count; i++) {
        cases += try_entry(folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return cases;
}

__attribute__((constructor)) static void register_cases(void)
{
    int cases = register_each(cases_folder(), register_network);
    cases += register_each(operators_folder(), register_operator);
    if (!cases) test_register(__FILE__, "cases", report_no_cases, EVERY_DEVICE);
}
