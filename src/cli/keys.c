/* darknet keys: the reference in docs/cfg.md, as Markdown, from the tables that the parser uses. */
#include "cli/command.h"
#include "data/data_file.h"
#include "net/net.h"

#include <math.h>
#include <stdlib.h>

static void print_choices(const char *const *choices)
{
    for (int i = 0; choices[i]; i++) printf("%s`%s`", i ? ", " : "", choices[i]);
}

static bool is_ranged(const cfg_key *key)
{
    return key->min != 0 || key->max != 0;
}

static void print_values(const cfg_key *key)
{
    static const char *const kinds[] = {
        [CFG_TYPE_INT] = "integer",       [CFG_TYPE_FLOAT] = "number",
        [CFG_TYPE_FLAG] = "0 or 1",       [CFG_TYPE_INTS] = "integers",
        [CFG_TYPE_FLOATS] = "numbers",    [CFG_TYPE_TEXT] = "path",
        [CFG_TYPE_WORD] = "word",         [CFG_TYPE_WORDS] = "words",
        [CFG_TYPE_CHOICE] = "activation",
    };
    if (key->choices && key->choices != layer_activations)
        print_choices(key->choices);
    else
        fputs(kinds[key->type], stdout);
    if (!is_ranged(key)) return;
    printf(" from %.7g", key->min);
    if (key->max < INT_MAX - 1) printf(" to %.7g", key->max);
}

/* A fallback that the key could not be given stands for its absence, which the help explains. */
static void print_default(const cfg_key *key)
{
    bool single =
        key->type == CFG_TYPE_INT || key->type == CFG_TYPE_FLOAT || key->type == CFG_TYPE_FLAG;
    bool allowed = !is_ranged(key) || (key->fallback >= key->min && key->fallback <= key->max);
    if (key->required)
        fputs("required", stdout);
    else if (key->choices)
        printf("`%s`", key->choices[(int)key->fallback]);
    else if (single && allowed && key->fallback < FLT_MAX)
        printf("%g", key->fallback);
}

static void print_named(const cfg_key *keys, cfg_type type, const char *title)
{
    int count = 0;
    for (const cfg_key *key = keys; key->name; key++) {
        if (key->type != type) continue;
        printf("%s`%s`", count++ ? ", " : title, key->name);
        if (key->fallback != 0 && !isnan(key->fallback)) printf(" (unless %g)", key->fallback);
    }
    if (count) puts(".");
}

static void print_keys(const cfg_key *keys)
{
    int rows = 0;
    for (const cfg_key *key = keys; key && key->name; key++) {
        if (key->type == CFG_TYPE_IGNORED || key->type == CFG_TYPE_REFUSED) continue;
        if (rows++ == 0) puts("\n| Key | Values | Default | Meaning |\n|---|---|---|---|");
        printf("| `%s` | ", key->name);
        print_values(key);
        fputs(" | ", stdout);
        print_default(key);
        fputs(" | ", stdout);
        for (const char *c = key->help; c && *c; c++) printf(*c == '|' ? "\\%c" : "%c", *c);
        puts(" |");
    }
    if (rows == 0) puts("\nIt has no keys of its own.");
    if (!keys) return;
    print_named(keys, CFG_TYPE_REFUSED, "\nRefused: ");
    print_named(keys, CFG_TYPE_IGNORED, "\nIgnored: ");
}

static int run(const invocation *call, error *err)
{
    (void)call, (void)err;
    puts("## Keys\n\n### [net]");
    print_keys(net_section_keys);
    puts("\n### Every layer");
    print_keys(net_layer_option_keys);
    fputs("\nAn activation is one of ", stdout);
    print_choices(layer_activations);
    puts(".");
    for (const layer_type *const *type = layer_types; *type; type++) {
        printf("\n### [%s]\n", (*type)->name);
        if ((*type)->alias) printf("\nAlso written `[%s]`.\n", (*type)->alias);
        print_keys((*type)->keys);
    }
    puts("\n### The .data file");
    print_keys(data_file_keys);
    return EXIT_SUCCESS;
}

const command keys_command = {
    .name = "keys",
    .operands = "",
    .summary = "List every section and key of a cfg or .data file, in Markdown.",
    .example = "| less",
    .flags = no_flags,
    .run = run,
};
