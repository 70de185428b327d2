#include "input_rows.h"

#include "toy_detector.h"

#include "base/file.h"

#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { CAN_LIMIT_MEMORY = false };
#else
enum { CAN_LIMIT_MEMORY = true };
#endif

#define CONV(filters) "[convolutional]\nfilters=" #filters "\nsize=1\nactivation=linear\n"

/* Layers 1 to 4 add a stride and a join to the toy detector, and change none of its answers. */
static const char cfg[] =
    "[net]\nwidth=32\nheight=32\nchannels=3\nbatch=8\nsubdivisions=1\nlearning_rate=0.002\n"
    "burn_in=0\nmax_batches=3\npolicy=steps\nsteps=900,1100\nscales=.1,.1\n"
    "[maxpool]\nsize=8\nstride=8\npadding=0\n"
    "[maxpool]\nsize=2\nstride=2\n"
    "[upsample]\nstride=2\n"
    "[route]\nlayers=-1,0\n"
    "[route]\nlayers=0\n"
    "[convolutional]\nbatch_normalize=0\nfilters=2\nsize=1\nactivation=leaky\n" CONV(2) CONV(2)
        CONV(7) "[yolo]\nclasses=2\nmask=0\nnum=1\nanchors=8,8\n";

void input_write_clean_case(void)
{
    toy_write_model(1);
    toy_write_set();
    test_write("n.cfg", cfg);
    test_write("o.data", "train=train.txt\nvalid=valid.txt\nnames=o.names\nclasses=2\n");
}

static const char *replace_all(const char *text, const char *from, const char *to)
{
    const char *done = "";
    assert_contains(text, from);
    for (const char *at; (at = strstr(text, from)); text = at + strlen(from))
        done = test_format("%s%.*s%s", done, (int)(at - text), text, to);
    return test_format("%s%s", done, text);
}

static void move_file(const char *path, const char *to)
{
    const char *name = to[strlen(to) - 1] == '/' ? strrchr(path, '/') + 1 : "";
    const char *target = test_path(test_format("%s%s", to, name));
    assert_ok(file_make_folder(dirname(test_format("%s", target)), test_error()) &&
              file_rename(path, target, test_error()));
}

static void edit_file(const char *path, file_edit edit)
{
    const char *name = path + strlen(test_folder()) + 1;
    const char *text = edit.kind == EDIT_MOVE ? "" : test_read(path, NULL);
    switch (edit.kind) {
    case EDIT_REPLACE: test_write(name, replace_all(text, edit.from, edit.to)); break;
    case EDIT_PREPEND: test_write(name, test_format("%s%s", edit.to, text)); break;
    case EDIT_APPEND: test_write(name, test_format("%s%s", text, edit.to)); break;
    case EDIT_CUT: test_write_bytes(name, text, edit.size); break;
    case EDIT_MOVE: move_file(path, edit.to); break;
    default: assert_int_equal(remove(path), 0);
    }
}

static const glob_t *find_files(const char *pattern)
{
    glob_t *found = test_alloc(1, sizeof *found);
    glob(test_path(pattern), 0, NULL, found);
    test_defer((void (*)(void *))globfree, found);
    return found;
}

void input_edit(file_edit edit)
{
    if (edit.kind == EDIT_WRITE) {
        test_write(edit.files, edit.to);
        return;
    }
    const glob_t *found = find_files(edit.files);
    if (found->gl_pathc == 0) test_fail("no file is like %s", edit.files);
    for (size_t i = 0; i < found->gl_pathc; i++) edit_file(found->gl_pathv[i], edit);
}

/* Threads' stacks count towards a limit on memory. */
static const char *const one_thread[] = {"DARKNET_THREADS=1", NULL};

static program_result run_in(program_setting setting, const char *command)
{
    const char **words = test_alloc(strlen(command) + 3, sizeof *words), **next = words;
    *next++ = "--device";
    *next++ = "cpu";
    for (char *rest = test_format("%s", command); rest;) *next++ = strsep(&rest, " ");
    return test_darknet(setting, words);
}

program_result input_run(const char *command)
{
    return run_in((program_setting){.folder = test_folder()}, command);
}

program_result input_run_capped(const char *command)
{
    return run_in((program_setting){test_folder(), .environment = one_thread,
                                    .memory_bytes = CAN_LIMIT_MEMORY ? 256 << 20 : 0,
                                    .cpu_seconds = 5},
                  command);
}

typedef struct {
    char text[16];
} row_name;

static row_name name_of(const input_row *rows, int index)
{
    int earlier = 0;
    for (int i = 0; i < index; i++) earlier += strcmp(rows[i].id, rows[index].id) == 0;
    row_name name;
    snprintf(name.text, sizeof name.text, "%s%c", rows[index].id, earlier ? 'a' + earlier : '\0');
    return name;
}

void input_rows_register(const char *file, const input_row *rows, int count, void (*run)(void))
{
    for (int i = 0; i < count; i++) test_register(file, name_of(rows, i).text, run, NO_DEVICE);
}

const input_row *input_row_find(const input_row *rows, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(name_of(rows, i).text, name) == 0) return &rows[i];
    test_fail("there is no row %s", name);
}

static void check_outcome(const input_row *row, program_result r)
{
    const char *both = test_format("%s%s", r.out, r.err);
    if (r.status != (row->outcome == STOP)) test_fail("exit status %d\n%s", r.status, both);
    for (int i = 0; i < COUNT_OF(row->says) && row->says[i]; i++)
        assert_contains(both, row->says[i]);
    if (row->outcome == SAME && strstr(r.err, "warning")) test_fail("it complains:\n%s", r.err);
    if (row->outcome == WARN) assert_contains(r.err, "warning: ");
    if (row->outcome == STOP) {
        assert_contains(r.err, "\n  fix: ");
        assert_int_equal(
            find_files("backup/*.weights")->gl_pathc + find_files("predict*")->gl_pathc, 0);
    }
    if (row->makes) assert_true(file_exists(test_path(row->makes)));
}

void input_row_check(const input_row *row)
{
    if (row->megabytes && !CAN_LIMIT_MEMORY)
        test_skip("a sanitizer cannot run under a limit on memory");
    input_write_clean_case();
    if (row->before) assert_int_equal(input_run(row->before).status, 0);
    for (int i = 0; i < COUNT_OF(row->edits) && row->edits[i].files; i++) input_edit(row->edits[i]);
    if (row->prepare) row->prepare();
    program_setting setting = {.folder = test_path(row->folder ? row->folder : ""),
                               .input = row->input,
                               .environment = one_thread,
                               .output = row->output,
                               .memory_bytes = row->megabytes << 20};
    check_outcome(row, run_in(setting, row->command));
}
