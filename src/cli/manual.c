/* darknet --manual: the man page, from the same tables as the help. */
#include "cli/manual.h"

#include "darknet.h"

/* A line of its own, in which nothing is taken for a request or an escape. */
static void print_line(const char *request, const char *first, const char *second)
{
    printf("%s\\&", request);
    const char *const parts[] = {first, second && *second ? " " : "", second ? second : ""};
    for (int i = 0; i < COUNT_OF(parts); i++)
        for (const char *c = parts[i]; *c; c++) {
            const char *escape = *c == '-'    ? "\\-"
                                 : *c == '\\' ? "\\e"
                                 : *c == '\'' ? "\\(aq"
                                              : NULL;
            fputs(escape ? escape : (char[]){*c, '\0'}, stdout);
        }
    putchar('\n');
}

static void print_flags(const flag *table)
{
    for (const flag *f = table; f->name; f++) {
        if (f->type == FLAG_TYPE_IGNORED || f->type == FLAG_TYPE_REFUSED) continue;
        print_line(".TP\n.B\n", f->name, f->value);
        print_line("", f->help, NULL);
        if (f->fallback > 0) printf("(default %g)\n", f->fallback);
    }
}

void manual_print(const command *const *commands, const flag *shared_flags)
{
    puts(".TH DARKNET 1 \"\" \"darknet " DARKNET_VERSION "\"\n.nh\n.ad l\n"
         ".SH NAME\ndarknet \\- train and run the neural network that a cfg file describes\n"
         ".SH SYNOPSIS\n.B darknet\n.I COMMAND\n\\&... [options]\n"
         ".SH OPTIONS OF EVERY COMMAND");
    print_flags(shared_flags);
    puts(".SH COMMANDS");
    for (const command *const *c = commands; *c; c++) {
        print_line(".SS\n", (*c)->name, (*c)->operands);
        print_line("", (*c)->summary, NULL);
        print_flags((*c)->flags);
        print_line(".PP\nExample: darknet\n", (*c)->name, (*c)->example);
    }
}
