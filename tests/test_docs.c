#include "support/commands.h"

#include "base/file.h"
#include "data/shapes.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

TEST(the_cfg_reference_is_that_of_the_key_tables)
{
    const char *listed = strstr(test_read("docs/cfg.md", NULL), "\n## Keys\n");
    if (!listed || strcmp(listed + 1, DARKNET("keys").out) != 0)
        test_fail("docs/cfg.md is out of date\n  fix: run make docs");
}

/* The page's blocks of shell, one after another. */
static const char *commands_of(const char *page)
{
    static const char fence[] = "\n```sh\n";
    const char *script = "";
    for (const char *at = test_read(page, NULL); (at = strstr(at, fence));) {
        at += strlen(fence);
        script = test_format("%s%.*s", script, (int)(strstr(at, "```") - at), at);
    }
    return script;
}

/* The test's folder stands for the checkout. Its set is small, and its `darknet` cuts training
 * short. */
TEST(the_tutorial_runs_as_it_is_written)
{
    static const char *const files[] = {"cfg/net.cfg", "data/shapes.data", "data/shapes.names"};
    static const char *const promised[] = {"batch.jpg", "backup/photos_chart.svg",
                                           "photos_compare/report.html",
                                           "predictions/0003.boxes.jpg", "photos.onnx"};
    for (int i = 0; i < COUNT_OF(files); i++) test_write(files[i], test_read(files[i], NULL));
    generator few = shapes_generator;
    few.train_items = 10;
    few.valid_items = 4;
    assert_ok(generated_write(&few, test_path("data/shapes/train.txt"),
                              test_path("data/shapes/valid.txt"), test_error()));
    char program[PATH_MAX];
    assert_non_null(realpath(test_get_options()->program, program));
    const char *wrapper = test_write(
        "darknet", "#!/bin/sh\n"
                   "case $1 in train | compare) set -- \"$@\" --steps 1 --set batch=2 ;; esac\n"
                   "case $1 in compare) set -- \"$@\" --seeds 1 ;; esac\n"
                   "exec \"$PROGRAM\" \"$@\" --device cpu\n");
    assert_int_equal(chmod(wrapper, 0700), 0);
    const char *const environment[] = {test_format("PROGRAM=%s", program), NULL};
    succeeded(test_run((program_setting){.folder = test_folder(), .environment = environment},
                       (const char *const[]){"sh", "-ec", commands_of("docs/tutorial.md"), NULL}));
    for (int i = 0; i < COUNT_OF(promised); i++)
        if (!file_exists(test_path(test_format("tutorial/%s", promised[i]))))
            test_fail("there is no %s", promised[i]);
}
