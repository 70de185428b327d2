/* What a test borrows: memory, an error, a folder, and runs of the darknet program. */
#include "runner.h"

#include "base/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct deferred {
    void (*release)(void *);
    void *resource;
    struct deferred *earlier;
} deferred;

static struct {
    deferred *latest;
    arena memory;
    error error;
    const char *warnings;
    char *folder;
} held;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void test_defer(void (*release)(void *), void *resource)
{
    deferred *d = test_alloc(1, sizeof *d);
    *d = (deferred){release, resource, held.latest};
    held.latest = d;
}

void fixtures_clear(void)
{
    for (deferred *d = held.latest; d; d = d->earlier) d->release(d->resource);
    if (held.folder) nftw(held.folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    arena_free(&held.memory);
    memset(&held, 0, sizeof held);
}

static void keep_warning(void *context, const char *message)
{
    (void)context;
    held.warnings = test_format("%s%s\n", test_warnings(), message);
}

error *test_error(void)
{
    held.error.warn = keep_warning;
    return &held.error;
}

const char *test_warnings(void)
{
    return held.warnings ? held.warnings : "";
}

void test_near(double value, double expected, double tolerance, const char *file, int line)
{
    if (!(fabs(value - expected) <= tolerance))
        test_fail("%s:%d: %.9g is not within %.3g of %.9g", file, line, value, tolerance, expected);
}

void test_contains(const char *text, const char *part, const char *file, int line)
{
    if (!strstr(text, part)) test_fail("%s:%d: no \"%s\" in:\n%s", file, line, part, text);
}

arena *test_arena(void)
{
    return &held.memory;
}

void *test_alloc(size_t count, size_t size)
{
    void *memory = arena_alloc(&held.memory, count, size, test_error());
    assert_ok(memory);
    return memory;
}

char *test_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) test_fail("out of memory");
    char *kept = memcpy(test_alloc((size_t)length + 1, 1), text, (size_t)length);
    free(text);
    return kept;
}

const char *test_folder(void)
{
    if (held.folder) return held.folder;
    const char *parent = getenv("TMPDIR");
    held.folder = mkdtemp(test_format("%s/darknet-test-XXXXXX", parent ? parent : "/tmp"));
    if (!held.folder) test_fail("cannot create a temporary folder");
    return held.folder;
}

const char *test_path(const char *name)
{
    return test_format("%s/%s", test_folder(), name);
}

const char *test_write_bytes(const char *name, const void *data, size_t size)
{
    const char *path = test_path(name);
    assert_ok(file_make_folder(dirname(test_format("%s", path)), test_error()));
    FILE *file = fopen(path, "wb");
    if (!file) test_fail("cannot create %s", path);
    size_t written = fwrite(data, 1, size, file);
    if (fclose(file) != 0 || written != size) test_fail("cannot write %s", path);
    return path;
}

const char *test_write(const char *name, const char *text)
{
    return test_write_bytes(name, text, strlen(text));
}

char *test_read(const char *path, size_t *size)
{
    size_t ignored;
    char *contents = file_read(&held.memory, path, size ? size : &ignored, test_error());
    assert_ok(contents);
    return contents;
}

static char *absolute_path(const char *path)
{
    return realpath(path, test_alloc(PATH_MAX, 1));
}

const char *test_shared(const char *name)
{
    const char *path = absolute_path(test_format("../shared/%s", name));
    if (!path) test_skip("the reference files in ../shared are absent");
    return path;
}

static int memory_file(const char *text)
{
    int file = memfd_create("stream", MFD_CLOEXEC);
    if (file < 0 || pwrite(file, text, strlen(text), 0) < 0) test_fail("cannot make a stream");
    return file;
}

static char *close_memory_file(int file)
{
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    char *text = test_alloc(size + 1, 1);
    if (pread(file, text, size, 0) < 0) test_fail("cannot read a stream");
    close(file);
    return text;
}

static void set_limit(int resource, size_t bytes)
{
    if (bytes) setrlimit(resource, &(struct rlimit){bytes, bytes});
}

static _Noreturn void become_program(char **argv, program_setting setting, const int streams[3])
{
    for (int i = 0; i < 3; i++) dup2(streams[i], i);
    for (const char *const *e = setting.environment; e && *e; e++) putenv((char *)*e);
    if (setting.output) dup2(open(setting.output, O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
    set_limit(RLIMIT_FSIZE, setting.file_bytes);
    set_limit(RLIMIT_AS, setting.memory_bytes);
    set_limit(RLIMIT_CPU, setting.cpu_seconds);
    alarm((unsigned)test_get_options()->timeout);
    if (!setting.folder || chdir(setting.folder) == 0) execvp(argv[0], argv);
    _exit(127);
}

static void end_program(void *resource)
{
    const running_program *run = resource;
    if (run->process > 0 && kill(run->process, SIGKILL) == 0) waitpid(run->process, NULL, 0);
}

running_program *test_start(program_setting setting, const char *const *words)
{
    running_program *run = test_alloc(1, sizeof *run);
    *run = (running_program){.streams = {memory_file(setting.input ? setting.input : ""),
                                         memory_file(""), memory_file("")}};
    run->process = fork();
    if (run->process == 0) become_program((char **)words, setting, run->streams);
    if (run->process < 0) test_fail("cannot run %s", words[0]);
    test_defer(end_program, run);
    return run;
}

const char *test_program(void)
{
    const char *path = absolute_path(test_get_options()->program);
    if (!path) test_fail("%s is not built", test_get_options()->program);
    return path;
}

running_program *test_darknet_start(program_setting setting, const char *const *arguments)
{
    size_t count = 0;
    while (arguments[count]) count++;
    const char **argv = test_alloc(count + 2, sizeof *argv);
    memcpy(argv + 1, arguments, count * sizeof *argv);
    argv[0] = test_program();
    return test_start(setting, argv);
}

program_result test_darknet_finish(running_program *run)
{
    int status;
    if (waitpid(run->process, &status, 0) != run->process) test_fail("the program is lost");
    run->process = 0;
    close(run->streams[0]);
    return (program_result){
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .out = close_memory_file(run->streams[1]),
        .err = close_memory_file(run->streams[2]),
    };
}

program_result test_darknet(program_setting setting, const char *const *arguments)
{
    return test_darknet_finish(test_darknet_start(setting, arguments));
}

program_result test_run(program_setting setting, const char *const *words)
{
    return test_darknet_finish(test_start(setting, words));
}
