/* Finds the command, reads its flags and operands, runs it, and prints what went wrong. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/manual.h"
#include "cli/old_commands.h"
#include "cli/operands.h"
#include "darknet.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In the order of the help. A name comes before any that is its first word. */
static const command *const commands[] = {
    &train_command,
    &compare_command,
    &init_command,
    &check_command,
    &detect_command,
    &classify_command,
    &flow_command,
    &eval_results_command,
    &eval_command,
    &export_command,
    &bench_mish_command,
    &bench_softpool_command,
    &bench_correlation_command,
    &bench_command,
    &summary_command,
    &keys_command,
    &detector_train_command,
    &detector_test_command,
    &detector_demo_command,
    &detector_map_command,
    &detector_valid_command,
    &detector_recall_command,
    &detector_calc_anchors_command,
    &classifier_train_command,
    &classifier_predict_command,
    &classifier_valid_command,
    &partial_command,
    &average_command,
    &denormalize_command,
    &reset_command,
    &normalize_command,
    &rgbgr_command,
    &rescale_command,
    &speed_command,
    &ops_command,
    NULL,
};

typedef struct {
    const char *device, *precision;
    text_list edits;
    int gpu;
    bool cpu, help;
} shared_options;

static const flag shared_flags[] = {
    FLAG_LIST("--set", "CHANGE", shared_options, edits,
              .help = "change the cfg: batch=32, 12.filters=64, leaky=mish, maxpool=softpool"),
    FLAG_TEXT("--device", "NAME", shared_options, device,
              .help = "cpu, gpu or gpu:N (default: the first GPU, or else the CPU)"),
    FLAG_TEXT("--precision", "TYPE", shared_options, precision,
              .help = "fp32, fp16 or bf16 (default on a GPU: bf16 to train, fp16 to run)"),
    FLAG_INT("-i", shared_options, gpu, .fallback = -1, FLAG_RANGE(0, 1023),
             .help = "the same as --device gpu:N"),
    FLAG_SWITCH("-nogpu", shared_options, cpu, .help = "the same as --device cpu"),
    FLAG_SWITCH("--help", shared_options, help, .alias = "-h", .help = "show this help"),
    {0},
};

void cli_print_text(FILE *to, const char *text)
{
    for (; *text; text++) {
        bool control = ((unsigned char)*text < ' ' && *text != '\t') || *text == '\x7F';
        fputc(control ? '?' : *text, to);
    }
}

void cli_report(const char *message)
{
    fflush(stdout);
    char text[sizeof((error *)NULL)->message], *rest = text;
    snprintf(text, sizeof text, "%s", message);
    while (rest) {
        cli_print_text(stderr, strsep(&rest, "\n"));
        fputc('\n', stderr);
    }
}

static void report_warning(void *context, const char *message)
{
    (void)context;
    fflush(stdout);
    fputs("warning: ", stderr);
    cli_report(message);
}

/* The cursor goes back to the start, and the last call leaves the line blank. */
static void draw_progress(const char *noun, int done, int total)
{
    enum { FEWEST = 1000, STRIDE = 16 };
    static const char bar[] = "##############################";
    if ((total && total < FEWEST) || (done % STRIDE != 0 && done != total)) return;
    int width = (int)strlen(bar), filled = total ? (int)((int64_t)done * width / total) : 0;
    fputs("\033[K", stderr);
    if (!total) fprintf(stderr, "%d %s\r", done, noun);
    if (done < total)
        fprintf(stderr, "[%-*.*s] %d of %d %s\r", width, filled, bar, done, total, noun);
}

static void print_overview(FILE *to)
{
    fputs(
        "usage: darknet COMMAND ... [options]\n       darknet --version | --manual\n\ncommands:\n",
        to);
    for (const command *const *c = commands; *c; c++)
        fprintf(to, "  %s %s\n      %s\n", (*c)->name, (*c)->operands, (*c)->summary);
    fputs("  yolo|coco train|test|demo|valid|recall CFG WEIGHTS\n"
          "      The detector commands, with YOLOv1's built-in names and lists.\n",
          to);
    fputs("\noptions of every command (darknet COMMAND --help lists its own):\n", to);
    flags_print_help(to, shared_flags);
    fprintf(to, "\nexample:\n  darknet %s %s\n", commands[0]->name, commands[0]->example);
}

static void print_command_help(const command *c)
{
    printf("usage: darknet %s %s [options]\n%s\n\noptions:\n", c->name, c->operands, c->summary);
    flags_print_help(stdout, c->flags);
    flags_print_help(stdout, shared_flags);
    printf("\nexample:\n  darknet %s %s\n", c->name, c->example);
}

static int name_length(const command *c)
{
    return strchr(c->name, ' ') ? 2 : 1;
}

/* The words that would be the command's name. Flags may stand before and between them. */
static void spell_name(char *name, size_t size, const command *c, word_list words)
{
    const flag_set sets[] = {{c->flags, NULL}, {shared_flags, NULL}, {0}};
    int first = flags_next_operand(sets, words, 0);
    int second = name_length(c) == 2 ? flags_next_operand(sets, words, first + 1) : words.count;
    snprintf(name, size, "%s%s%s", first < words.count ? words.items[first] : "",
             second < words.count ? " " : "", second < words.count ? words.items[second] : "");
}

/* Whether the word is the first of a two-word name. */
static bool is_group(const char *word)
{
    size_t length = strlen(word);
    for (const command *const *c = commands; *c; c++)
        if (strncmp((*c)->name, word, length) == 0 && (*c)->name[length] == ' ') return true;
    return false;
}

static int first_word(word_list words)
{
    return flags_next_operand((const flag_set[]){{shared_flags, NULL}, {0}}, words, 0);
}

static const command *find_command(word_list words, error *err)
{
    const command *nearest = NULL;
    char name[256], meant[sizeof name];
    snprintf(meant, sizeof meant, "%s", words.items[0]);
    int least = INT_MAX;
    for (const command *const *c = commands; *c; c++) {
        spell_name(name, sizeof name, *c, words);
        if (strcmp(name, (*c)->name) == 0) return *c;
        int distance = text_distance(name, (*c)->name);
        if (distance >= least || !*name || (name_length(*c) == 1 && is_group(name))) continue;
        least = distance;
        nearest = *c;
        if (distance <= TEXT_NEAR_MISS || is_group(words.items[0]))
            memcpy(meant, name, sizeof name);
    }
    if (old_command_is_refused(words, first_word(words), err)) return NULL;
    if (least <= TEXT_NEAR_MISS)
        error_set(err, "'%s' is not a command\n  fix: write darknet %s", meant, nearest->name);
    else
        error_set(err, "'%s' is not a command\n  fix: see the list with darknet --help", meant);
    return NULL;
}

static bool asks_for_help(word_list words)
{
    static const char *const spellings[] = {"--help", "-help", "-h"};
    for (int i = 0; i < words.count; i++)
        for (int s = 0; s < COUNT_OF(spellings); s++)
            if (strcmp(words.items[i], spellings[s]) == 0) return true;
    return strcmp(words.items[0], "help") == 0;
}

static bool choose_device(invocation *call, const shared_options *shared, error *err)
{
    if ((shared->device != NULL) + (shared->gpu >= 0) + shared->cpu > 1)
        return error_set(err, "--device, -i and -nogpu each choose the device\n  fix: give one");
    call->precision = shared->precision;
    call->device = shared->cpu ? "cpu" : shared->device;
    if (shared->gpu < 0) return true;
    call->device = arena_format(call->memory, err, "gpu:%d", shared->gpu);
    return call->device != NULL;
}

static int run_command(const command *c, word_list words, arena *a, error *err)
{
    shared_options shared = {0};
    void *options = arena_alloc(a, 1, c->options_size, err);
    const flag_set sets[] = {{c->flags, options}, {shared_flags, &shared}, {0}};
    word_list operands;
    if (!options || !flags_parse(&operands, a, sets, words, err)) return EXIT_FAILURE;
    if (shared.help) {
        print_command_help(c);
        return EXIT_SUCCESS;
    }
    operands.items += name_length(c);
    operands.count -= name_length(c);
    invocation call = {
        .operands = operands.items,
        .operand_count = operands.count,
        .options = options,
        .cfg = {operands_find_cfg(c, operands), shared.edits.items, shared.edits.count},
        .words = words,
        .memory = a};
    if (!operands_check(c, operands, err) || !choose_device(&call, &shared, err))
        return EXIT_FAILURE;
    if (call.cfg.path || !call.cfg.edit_count) return c->run(&call, err);
    error_set(err, "darknet %s reads no cfg for --set to change\n  fix: leave it out", c->name);
    return EXIT_FAILURE;
}

static int run_words(word_list words, arena *a, error *err)
{
    if (words.count == 0) {
        print_overview(stderr);
        return EXIT_FAILURE;
    }
    if (words.count == 1 && strcmp(words.items[0], "--version") == 0) {
        puts("darknet " DARKNET_VERSION);
        return EXIT_SUCCESS;
    }
    if (words.count == 1 && strcmp(words.items[0], "--manual") == 0) {
        manual_print(commands, shared_flags);
        return EXIT_SUCCESS;
    }
    if (!old_command_expand(&words, first_word(words), a, err)) return EXIT_FAILURE;
    const command *c = find_command(words, err);
    if (c) return run_command(c, words, a, err);
    if (!asks_for_help(words)) return EXIT_FAILURE;
    print_overview(stdout);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    arena memory = {0};
    error err = {.warn = report_warning, .progress = isatty(STDERR_FILENO) ? draw_progress : NULL};
    int status = run_words((word_list){argv + 1, argc - 1}, &memory, &err);
    if (status != EXIT_SUCCESS && *err.message) cli_report(err.message);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        error_set(&err, "standard output cannot be written: %s\n  fix: check where it is sent",
                  strerror(errno));
        cli_report(err.message);
        status = EXIT_FAILURE;
    }
    arena_free(&memory);
    return status;
}
