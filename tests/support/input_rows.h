/* The clean case of test_inputs.c, the ways to spoil it, and the checks on what comes of that.
 *
 * The case is the toy detector and its set, with a cfg that can also be trained. */
#pragma once

#include "../test.h"

#define CLEAN_SCORE "mAP50 1.0000  mAP75 1.0000  on 8 images with 8 boxes"

void input_write_clean_case(void);

typedef enum {
    EDIT_REPLACE, /* every `from` by `to` */
    EDIT_PREPEND,
    EDIT_APPEND,
    EDIT_WRITE,
    EDIT_CUT,
    EDIT_MOVE, /* into the folder `to`, if that ends with a slash */
    EDIT_REMOVE,
} edit_kind;

typedef struct {
    const char *files; /* a pattern */
    const char *from, *to;
    edit_kind kind;
    size_t size;
} file_edit;

/* clang-format off */
#define PREPEND(files, text) {files, .to = (text), .kind = EDIT_PREPEND}
#define APPEND(files, text) {files, .to = (text), .kind = EDIT_APPEND}
#define WRITE(file, text) {file, .to = (text), .kind = EDIT_WRITE}
#define CUT(files, bytes) {files, .kind = EDIT_CUT, .size = (bytes)}
#define MOVE(files, place) {files, .to = (place), .kind = EDIT_MOVE}
#define REMOVE(files) {files, .kind = EDIT_REMOVE}
/* clang-format on */

void input_edit(file_edit edit);

/* Runs the program in the test's folder, on the CPU. Spaces separate the words. */
program_result input_run(const char *command);
program_result input_run_capped(const char *command); /* with 256 MiB, and 5 s of the CPU */

typedef enum {
    SAME, /* exit 0, and no warning */
    WARN, /* exit 0, and a warning */
    STOP, /* exit 1, a fix, and no weights or picture written */
} row_outcome;

typedef struct {
    const char *id;
    file_edit edits[4];
    const char *command;
    row_outcome outcome;
    const char *says[3]; /* on either stream */

    const char *before;    /* a command to run before the edits */
    void (*prepare)(void); /* for what they cannot make */
    const char *folder, *input, *output;
    size_t megabytes; /* of address space */
    const char *makes;
} input_row;

/* Each row is a test named by its id, with a letter after it from the second of that id on. */
void input_rows_register(const char *file, const input_row *rows, int count, void (*run)(void));
const input_row *input_row_find(const input_row *rows, int count, const char *name);
void input_row_check(const input_row *row);

/* For input_row.prepare. */
void input_write_utf16_list(void);
void input_write_300_boxes(void);
void input_write_sideways_jpeg(void);
void input_write_half_a_jpeg(void);
void input_write_png_variants(void);
void input_write_jpeg_variants(void);
void input_write_12_bit_png(void);
void input_write_thin_images(void);
void input_write_huge_jpeg(void);
void input_write_nan_weight(void);
