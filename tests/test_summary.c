/* darknet summary and darknet ops. */
#include "test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char CFG[] = "[net]\nwidth=100\nheight=100\nchannels=4\n"
                          "[convolutional]\nname=stem\nfilters=8\nsize=3\npad=1\ngroups=2\n"
                          "batch_normalize=1\n[maxpool]\nsize=2\nstride=2\n"
                          "[connected]\noutput=100\n";

TEST(each_layer_has_its_shape_weights_flops_and_memory)
{
    const char *out = DARKNET("summary", test_write("n.cfg", CFG)).out;
    assert_contains(
        out, "convolutional  3x3/1 g2      100 x 100 x    8        176     0.003     0.31  stem\n");
    assert_contains(
        out, "maxpool        2x2/2          50 x  50 x    8          0     0.000     0.08\n");
    assert_contains(out, "Weights  2000276, in a file of 7.63 MiB\n");
    assert_contains(out, "BFLOPs   0.003 as Darknet counts; 0.007 with");
}

TEST(ops_ignores_groups_as_darknet_does)
{
    assert_string_equal(DARKNET("ops", test_write("n.cfg", CFG)).out,
                        "Floating Point Operations: 9760000\nFloating Point Operations: 0.01 Bn\n");
}

static double total(const char *out, const char *name)
{
    assert_contains(out, name);
    return strtod(strstr(out, name) + strlen(name), NULL);
}

/* Which of the cfgs must load is another suite's concern. */
TEST(totals_are_those_of_the_public_cfgs)
{
    enum { NAME = 0, BFLOPS = 6, WEIGHTS = 7, COLUMNS = 8, MOST_REFUSED = 13 };
    const char *folder = test_shared("compat/cfg");
    char *rest = test_read(test_format("%s/index.tsv", folder), NULL);
    int refused = 0;
    strsep(&rest, "\n");
    for (int row = 0; rest && *rest; row++) {
        char *line = strsep(&rest, "\n"), *fields[COLUMNS];
        for (int i = 0; i < COLUMNS; i++) fields[i] = strsep(&line, "\t");
        if (!test_case(row)) continue;
        program_result run = DARKNET("summary", test_format("%s/%s", folder, fields[NAME]));
        refused += run.status == 1;
        if (run.status == 1) continue;
        double flops = total(run.out, "\nBFLOPs "), weights = total(run.out, "\nWeights ");
        /* Darknet sums in float, which can move the last digit. */
        if (fabs(flops - strtod(fields[BFLOPS], NULL)) > 0.0015 ||
            weights != strtod(fields[WEIGHTS], NULL))
            test_case_fail("%s: %.3f BFLOPs and %.0f weights, not %s and %s", fields[NAME], flops,
                           weights, fields[BFLOPS], fields[WEIGHTS]);
    }
    assert_in_range(refused, 0, MOST_REFUSED);
}
