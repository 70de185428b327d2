/* The test program: chooses the jobs, keeps the workers alive and counts the outcomes. */
#include "runner.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 12, MAX_CRASHES = 3 };

static const char usage[] =
    "usage: darknet-tests [OPTION]... [SUITE | SUITE/TEST]...    (names may hold * and ?)\n"
    "  --device cpu|gpu  only that device's tests; with gpu, to have none is a failure\n"
    "  --target NAME     only on cpu, gpu-fp32 or gpu-{fp16,bf16}[-mma|-general]\n"
    "  --case N          only that case of each test that has cases\n"
    "  --quick           a fifth of the cases and no large ones, for sanitizers\n"
    "  --thorough        also what takes minutes, or tens of gigabytes\n"
    "  --no-skips        what cannot run fails\n"
    "  --jobs N          worker processes\n"
    "  --timeout S       seconds for one test or case (default 300)\n"
    "  --program PATH    the darknet program (default ./darknet)\n"
    "  --list            name the tests, and run none\n"
    "  --verbose         also report what passes\n";

/* In the order of target_set's bits. */
static const target targets[] = {
    {"cpu", false, DTYPE_F32, TIER_BEST},
    {"gpu-fp32", true, DTYPE_F32, TIER_BEST},
    {"gpu-fp16", true, DTYPE_F16, TIER_BEST},
    {"gpu-bf16", true, DTYPE_BF16, TIER_BEST},
    {"gpu-fp16-mma", true, DTYPE_F16, TIER_MMA},
    {"gpu-bf16-mma", true, DTYPE_BF16, TIER_MMA},
    {"gpu-fp16-general", true, DTYPE_F16, TIER_GENERAL},
    {"gpu-bf16-general", true, DTYPE_BF16, TIER_GENERAL},
};

typedef struct {
    const char *device, *target;
    char **patterns;
    int pattern_count, workers;
    bool list;
} selection;

static test_options options = {.only_case = -1, .timeout = 300, .program = "./darknet"};
static job *registered;
static size_t registered_count;

const test_options *test_get_options(void)
{
    return &options;
}

static _Noreturn void give_up(const char *what)
{
    perror(what);
    exit(2);
}

static void add_job(const char *file, const char *name, void (*run)(void), const target *on)
{
    job *grown = realloc(registered, (registered_count + 1) * sizeof *grown);
    if (!grown) give_up("realloc");
    registered = grown;

    job j = {.run = run, .on = on, .case_number = -1};
    const char *suite = strstr(basename(file), "test_") + strlen("test_");
    snprintf(j.suite, sizeof j.suite, "%.*s", (int)strcspn(suite, "."), suite);
    snprintf(j.name, sizeof j.name, "%s", name);
    snprintf(j.title, sizeof j.title, "%s/%s%s%s", j.suite, j.name, on ? " " : "",
             on ? on->name : "");
    registered[registered_count++] = j;
}

void test_register(const char *file, const char *name, void (*run)(void), target_set set)
{
    if (set == NO_DEVICE) add_job(file, name, run, NULL);
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (set & (1 << i)) add_job(file, name, run, &targets[i]);
}

static _Noreturn void refuse_arguments(void)
{
    fputs(usage, stderr);
    exit(2);
}

static int parse_count(const char *text, int least)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (end == text || *end || count < least || count > INT32_MAX) refuse_arguments();
    return (int)count;
}

static selection parse_arguments(int argc, char **argv)
{
    static const struct option known[] = {
        {"device", 1, NULL, 'd'},  {"target", 1, NULL, 't'},   {"case", 1, NULL, 'c'},
        {"quick", 0, NULL, 'q'},   {"thorough", 0, NULL, 'T'}, {"jobs", 1, NULL, 'j'},
        {"timeout", 1, NULL, 's'}, {"program", 1, NULL, 'p'},  {"list", 0, NULL, 'l'},
        {"verbose", 0, NULL, 'v'}, {"no-skips", 0, NULL, 'n'}, {0},
    };
    selection s = {.target = "*", .workers = (int)sysconf(_SC_NPROCESSORS_ONLN)};
    for (int letter; (letter = getopt_long(argc, argv, "j:v", known, NULL)) != -1;) {
        switch (letter) {
        case 'd': s.device = optarg; break;
        case 't': s.target = optarg; break;
        case 'c': options.only_case = parse_count(optarg, 0); break;
        case 'q': options.quick = true; break;
        case 'T': options.thorough = true; break;
        case 'j': s.workers = parse_count(optarg, 1); break;
        case 's': options.timeout = parse_count(optarg, 1); break;
        case 'p': options.program = optarg; break;
        case 'n': options.no_skips = true; break;
        case 'l': s.list = true; break;
        case 'v': options.verbose = true; break;
        default: refuse_arguments();
        }
    }
    options.needs_gpu = s.device && strcmp(s.device, "gpu") == 0;
    if (s.device && !options.needs_gpu && strcmp(s.device, "cpu") != 0) refuse_arguments();
    s.workers = MIN(s.workers, MAX_WORKERS);
    s.patterns = argv + optind;
    s.pattern_count = argc - optind;
    return s;
}

static bool is_named(const job *j, const char *pattern)
{
    char path[sizeof j->title];
    snprintf(path, sizeof path, "%s/%s", j->suite, j->name);
    return fnmatch(pattern, j->suite, 0) == 0 || fnmatch(pattern, path, 0) == 0;
}

static bool is_selected(const job *j, const selection *s)
{
    if (s->device && options.needs_gpu != (j->on && j->on->gpu)) return false;
    if (fnmatch(s->target, j->on ? j->on->name : "", 0) != 0) return false;
    for (int i = 0; i < s->pattern_count; i++)
        if (is_named(j, s->patterns[i])) return true;
    return s->pattern_count == 0;
}

static void require_known(const char *pattern)
{
    for (size_t i = 0; i < registered_count; i++)
        if (is_named(&registered[i], pattern)) return;
    fprintf(stderr, "no test is named %s\n  fix: see --list\n", pattern);
    exit(2);
}

static void *shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) give_up("mmap");
    return memory;
}

static job_queue *select_jobs(const selection *s)
{
    for (int i = 0; i < s->pattern_count; i++) require_known(s->patterns[i]);
    job_queue *queue = shared_memory(sizeof *queue + registered_count * sizeof(job));
    for (size_t i = 0; i < registered_count; i++)
        if (is_selected(&registered[i], s)) queue->jobs[queue->count++] = registered[i];
    return queue;
}

static void start_worker(worker *w, job_queue *queue)
{
    pid_t process = fork();
    if (process < 0) give_up("fork");
    if (process == 0) worker_main(w, queue);
    w->process = process;
}

/* A job that died in one of its cases stays with the worker, which goes on from the next. */
static void record_death(worker *w, int status)
{
    job *j = w->current;
    if (!WIFEXITED(status) || WEXITSTATUS(status) != WORKER_SPOILED) {
        const char *cause = WIFEXITED(status)             ? "the process exited"
                            : WTERMSIG(status) == SIGALRM ? "timed out"
                                                          : strsignal(WTERMSIG(status));
        if (j->case_number < 0)
            dprintf(w->log, "%s\n", cause);
        else
            printf("  %s #%d %s: %s\n", j->title, j->case_number, j->case_label, cause);
        j->failed_cases += j->case_number >= 0;
    }
    if (j->case_number >= 0 && ++j->crashes <= MAX_CRASHES) return;
    if (j->case_number >= 0) dprintf(w->log, "the cases after #%d did not run\n", j->case_number);
    worker_report_failure(w, STDOUT_FILENO);
}

/* Returns how many workers failed outside any job, as they do when a sanitizer finds a leak. */
static int run_jobs(job_queue *queue, int worker_count)
{
    worker *workers = shared_memory(sizeof *workers * MAX_WORKERS);
    for (int i = 0; i < worker_count; i++) {
        workers[i].log = memfd_create("test output", MFD_CLOEXEC);
        if (workers[i].log < 0 || fcntl(workers[i].log, F_SETFL, O_APPEND)) give_up("memfd");
        start_worker(&workers[i], queue);
    }
    int failures = 0;
    for (int process, status; (process = wait(&status)) > 0;) {
        for (worker *w = workers; w < workers + worker_count; w++) {
            if (w->process != process) continue;
            if (w->current) {
                record_death(w, status);
                if (w->current || queue->next < queue->count) start_worker(w, queue);
            } else if (status != 0) {
                printf("FAILED a worker, after its last test\n");
                failures++;
            }
        }
    }
    return failures;
}

static void print_skip_reasons(const job_queue *queue)
{
    for (int i = 0; i < queue->count; i++) {
        const char *reason = queue->jobs[i].skip_reason;
        int earlier = 0, count = 0;
        for (int k = 0; *reason && k < queue->count; k++) {
            if (strcmp(reason, queue->jobs[k].skip_reason) != 0) continue;
            earlier += k < i;
            count++;
        }
        if (count && !earlier) printf("skipped %d: %s\n", count, reason);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    selection s = parse_arguments(argc, argv);
    job_queue *queue = select_jobs(&s);
    if (s.list) {
        for (int i = 0; i < queue->count; i++) puts(queue->jobs[i].title);
        return 0;
    }
    int counts[OUTCOME_COUNT] = {[OUTCOME_FAILED] = run_jobs(queue, MIN(s.workers, queue->count))};
    for (int i = 0; i < queue->count; i++) counts[queue->jobs[i].outcome]++;
    print_skip_reasons(queue);
    printf("%d passed, %d failed", counts[OUTCOME_PASSED], counts[OUTCOME_FAILED]);
    if (!options.no_skips) printf(", %d skipped", counts[OUTCOME_SKIPPED]);
    putchar('\n');
    return counts[OUTCOME_FAILED] > 0 || queue->count == 0;
}
