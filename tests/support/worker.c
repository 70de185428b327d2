/* A worker process: runs one job after another under cmocka, each with a freshly opened device. */
#include "runner.h"

#include "cpu/cpu.h"
#include "cuda/gpu.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/times.h>
#include <unistd.h>

enum { CPU_THREADS = 3, QUICK_CASE_STEP = 5, MAX_CASE_LINES = 20, LINE_SIZE = 1024 };

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS};

static struct {
    job *job;
    int terminal; /* the runner's standard output */
    struct sigaction crash_actions[COUNT_OF(crash_signals)];
    bool returned; /* the test did, and so was neither failed nor skipped */
    device *device;
    void *memory;
    size_t memory_bytes;
} here;

const char *test_name(void)
{
    return here.job->name;
}

device *test_device(void)
{
    if (!here.device) test_fail("only a DEVICE_TEST has a device");
    return here.device;
}

dtype test_type(void)
{
    return here.job->on ? here.job->on->type : DTYPE_F32;
}

void *test_device_memory(size_t bytes)
{
    if (bytes <= here.memory_bytes) return here.memory;
    device *d = test_device();
    d->release(d, here.memory);
    here.memory_bytes = 2 * bytes;
    here.memory = d->alloc(d, here.memory_bytes, test_error());
    assert_ok(here.memory);
    return here.memory;
}

void test_fail(const char *format, ...)
{
    if (here.job->case_number >= 0) printf("#%d %s: ", here.job->case_number, here.job->case_label);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fail();
    abort();
}

void test_skip(const char *reason)
{
    if (test_get_options()->no_skips) test_fail("%s", reason);
    snprintf(here.job->skip_reason, sizeof here.job->skip_reason, "%s", reason);
    skip();
    abort();
}

void test_skip_if_quick(void)
{
    if (test_get_options()->quick) test_skip("--quick leaves out large cases");
}

void test_skip_unless_thorough(void)
{
    if (!test_get_options()->thorough) test_skip("only --thorough has the largest cases");
}

/* After a sticky CUDA error nothing more works in this process. */
static void leave_if_spoiled(void)
{
    error err = {0};
    if (!here.device || here.device->wait(here.device, DEVICE_ALL_WORK, &err)) return;
    printf("%s\n", err.message);
    if (here.job->case_number >= 0 && !here.job->failed_cases) test_case_fail("%s", err.message);
    _exit(WORKER_SPOILED);
}

bool test_case(int number)
{
    const test_options *options = test_get_options();
    if (number <= here.job->case_number) return false;
    if (options->only_case >= 0 && number != options->only_case) return false;
    if (options->quick && options->only_case < 0 && number % QUICK_CASE_STEP != 0) return false;
    leave_if_spoiled();
    here.job->case_number = number;
    here.job->case_label[0] = '\0';
    alarm((unsigned)options->timeout);
    return true;
}

void test_case_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(here.job->case_label, sizeof here.job->case_label, format, arguments);
    va_end(arguments);
}

static void print_case(const char *format, va_list arguments)
{
    char line[LINE_SIZE];
    vsnprintf(line, sizeof line, format, arguments);
    dprintf(here.terminal, "  %s #%d %s: %s\n", here.job->title, here.job->case_number,
            here.job->case_label, line);
}

void test_case_fail(const char *format, ...)
{
    if (++here.job->failed_cases > MAX_CASE_LINES && !test_get_options()->verbose) return;
    va_list arguments;
    va_start(arguments, format);
    print_case(format, arguments);
    va_end(arguments);
}

void test_case_note(const char *format, ...)
{
    if (!test_get_options()->verbose) return;
    va_list arguments;
    va_start(arguments, format);
    print_case(format, arguments);
    va_end(arguments);
}

static void open_device(const target *on)
{
    error *err = test_error();
    here.device = on->gpu ? gpu_open(0, on->tier, err) : cpu_open(CPU_THREADS, err);
    if (!here.device && on->gpu && !test_get_options()->needs_gpu)
        test_skip(strtok(err->message, "\n"));
    assert_ok(here.device);
}

static void close_device(void)
{
    if (!here.device) return;
    leave_if_spoiled();
    here.device->release(here.device, here.memory);
    here.device->close(here.device);
    here.device = here.memory = NULL;
    here.memory_bytes = 0;
}

static void enter_test(void **state)
{
    (void)state;
    /* cmocka would jump out of a crash, even one in another thread, and carry on. */
    for (int i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &here.crash_actions[i], NULL);
    if (here.job->on) open_device(here.job->on);
    here.job->run();
    here.returned = true;
}

/* Each test is a cmocka group of its own, so cmocka's progress lines and totals say nothing. */
static bool is_progress_line(const char *line)
{
    static const char *const starts[] = {"[====", "[ RUN", "[       OK", "[  PASSED", "[  FAILED"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(line, starts[i], strlen(starts[i])) == 0) return true;
    return strstr(line, "FAILED TEST(S)") || strstr(line, __FILE__);
}

void worker_report_failure(worker *w, int to)
{
    static char log[1 << 14], report[2 * sizeof log];
    const job *j = w->current;
    FILE *text = fmemopen(report, sizeof report, "w");
    fprintf(text, "FAILED %s", j->title);
    if (j->failed_cases) fprintf(text, " (%d cases)", j->failed_cases);

    ssize_t size = pread(w->log, log, sizeof log - 1, 0);
    log[MAX(size, 0)] = '\0';
    for (char *rest = log, *line; (line = strsep(&rest, "\n"));)
        if (*line && !is_progress_line(line)) fprintf(text, "\n    %s", line);
    fclose(text);
    dprintf(to, "%s\n", report);
    w->current = NULL;
}

/* Of this process and of the programs that it has run. */
static double processor_seconds(void)
{
    struct tms used;
    times(&used);
    return (double)(used.tms_utime + used.tms_stime + used.tms_cutime + used.tms_cstime) /
           (double)sysconf(_SC_CLK_TCK);
}

static void run_job(worker *w)
{
    job *j = here.job = w->current;
    double start = processor_seconds();
    here.returned = false;
    alarm((unsigned)test_get_options()->timeout);
    const struct CMUnitTest group[] = {{.name = j->title, .test_func = enter_test}};
    bool failed = cmocka_run_group_tests(group, NULL, NULL) != 0;
    fixtures_clear();
    close_device();
    if (failed || j->failed_cases) {
        worker_report_failure(w, here.terminal);
        return;
    }
    j->outcome = here.returned ? OUTCOME_PASSED : OUTCOME_SKIPPED;
    if (test_get_options()->verbose && here.returned)
        dprintf(here.terminal, "passed %s (%.2f s of CPU)\n", j->title,
                processor_seconds() - start);
    w->current = NULL;
}

static bool take_job(worker *w, job_queue *queue)
{
    int next = atomic_fetch_add(&queue->next, 1);
    if (next >= queue->count) return false;
    w->current = &queue->jobs[next];
    return ftruncate(w->log, 0) == 0;
}

void worker_main(worker *w, job_queue *queue)
{
    for (int i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &here.crash_actions[i]);
    here.terminal = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(w->log, STDOUT_FILENO);
    dup2(w->log, STDERR_FILENO);
    while (w->current || take_job(w, queue)) run_job(w);
    dup2(here.terminal, STDERR_FILENO); /* for the leak checker, which runs on exit */
    exit(0);
}
