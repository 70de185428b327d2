/* A command is one file that defines a `command`, a declaration below, and a row in main.c. */
#pragma once

#include "cfg/cfg.h"
#include "cli/flags.h"

typedef struct {
    /* Those of command.operands, after the command's name. A NULL follows the last. */
    char **operands;
    int operand_count;
    const void *options; /* the struct that command.flags fills */
    cfg_source cfg;      /* the operand CFG, with what --set changes in it */
    word_list words;     /* all that follows the program's name */

    /* From the flags that all commands share, for device_open() and device_precision(). */
    const char *device, *precision;

    arena *memory; /* lasts until the program ends */
} invocation;

typedef struct {
    const char *name; /* one or two words */
    /* Such as "CFG [WEIGHTS] [IMAGE...]". The count is checked against this, and so is the order
     * of CFG, WEIGHTS, DATA and IMAGE, by the files' extensions. */
    const char *operands;
    const char *summary;
    const char *example; /* what follows the name */
    const flag *flags;
    size_t options_size;
    /* Returns the exit status. Unless that is 0, main prints the message in `err`, if any. */
    int (*run)(const invocation *call, error *err);
} command;

extern const command train_command, detect_command, flow_command, eval_command, bench_command;
extern const command bench_mish_command, bench_softpool_command, bench_correlation_command;
extern const command compare_command, check_command, export_command;
extern const command detector_train_command, detector_test_command, detector_map_command;
extern const command detector_valid_command, detector_recall_command, detector_demo_command;
extern const command eval_results_command;
extern const command summary_command, keys_command, ops_command, speed_command;
extern const command partial_command, average_command, denormalize_command, reset_command;
extern const command normalize_command, rgbgr_command, rescale_command;

extern const command init_command, classify_command, detector_calc_anchors_command;
extern const command classifier_train_command, classifier_predict_command, classifier_valid_command;

/* Prints a message on standard error, with its control characters made harmless. */
void cli_report(const char *message);

/* The same for text from the user, such as a path or a class name, on any stream. */
void cli_print_text(FILE *to, const char *text);
