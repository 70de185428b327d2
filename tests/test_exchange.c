/* What ranks exchange, and when. Here they are threads, which need no launcher. */
#include "support/network.h"
#include "support/random_cfg.h"

#include "base/random.h"
#include "cpu/cpu.h"
#include "data/cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* In a run of 2004 steps, the second of these adopts the moving average. */
enum { RANKS = 2, FIRST_STEP = 1003, LAST_STEP = 1004 };
#define RATE 0.002f

typedef struct {
    pthread_barrier_t barrier;
    void *posted[RANKS];
} meeting;

typedef struct {
    rank_group group;
    meeting *meeting;
    device *cpu;
    error err;
    net *net;
    plan *plan;
    dataset set;
    image_cache *cache;
} thread_rank;

static void **post(rank_group *r, void *bytes)
{
    meeting *m = ((thread_rank *)r)->meeting;
    m->posted[r->rank] = bytes;
    pthread_barrier_wait(&m->barrier);
    return m->posted;
}

static void broadcast(rank_group *r, void *bytes, size_t size, int root)
{
    void **posted = post(r, bytes);
    if (r->rank != root) memcpy(bytes, posted[root], size);
    pthread_barrier_wait(&((thread_rank *)r)->meeting->barrier);
}

static void sum(rank_group *r, float *values, size_t count, void *stream)
{
    (void)stream;
    float **posted = (float **)post(r, values);
    for (size_t i = 0; r->rank == 0 && i < count; i++) posted[1][i] = values[i] += posted[1][i];
    pthread_barrier_wait(&((thread_rank *)r)->meeting->barrier);
}

static void close_cpu(void *cpu)
{
    ((device *)cpu)->close(cpu);
}

static thread_rank *open_ranks(void)
{
    thread_rank *all = test_alloc(RANKS, sizeof *all);
    meeting *m = test_alloc(1, sizeof *m);
    pthread_barrier_init(&m->barrier, NULL, RANKS);
    for (int i = 0; i < RANKS; i++) {
        all[i].group = (rank_group){i, RANKS, RANKS, .broadcast = broadcast, .sum = sum};
        all[i].meeting = m;
        assert_ok(all[i].cpu = cpu_open(1, test_error()));
        test_defer(close_cpu, all[i].cpu);
    }
    return all;
}

static void on_both(thread_rank *all, void *(*work)(void *))
{
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, work, &all[1]), 0);
    work(&all[0]);
    pthread_join(other, NULL);
    for (int i = 0; i < RANKS; i++) assert_string_equal(all[i].err.message, "");
}

static plan *fed_plan(net *n, int groups_per_pass)
{
    plan_request request = network_request(n, DTYPE_F32, true);
    request.max_groups_per_pass = groups_per_pass;
    request.fused_as_for_gpu = groups_per_pass > 1;
    plan *p = network_plan(n, &request);
    const plan_ports *ports = plan_get_ports(p);
    rank_share own = ranks_share_groups(n->ranks, request.batch, request.subdivisions);
    float *pixels = plan_feed(p, ports->input), *truth = plan_feed(p, ports->truth);
    for (int i = 0; i < own.count * ports->input.w; i++)
        pixels[i] = random_unit_at(1, own.first * ports->input.w + i);
    for (int i = 0; i < own.count; i++)
        truth[i * ports->truth.stride + (own.first + i) % ports->truth.c] = 1;
    return p;
}

/* The second rank fuses as a GPU does and takes fewer passes, as one with another card may. */
static thread_rank *plan_on_ranks(const char *cfg)
{
    thread_rank *all = open_ranks();
    for (int i = 0; i < RANKS; i++) {
        all[i].net = network_load(all[i].cpu, cfg, NULL);
        all[i].net->ranks = &all[i].group;
        all[i].plan = fed_plan(all[i].net, 1 + i);
    }
    return all;
}

static void *take_steps(void *context)
{
    thread_rank *r = context;
    for (int step = FIRST_STEP; step <= LAST_STEP; step++) {
        plan_set_step(r->plan, step, RATE, 1);
        plan_set_vote(r->plan, step == FIRST_STEP && r->group.rank == 1);
        if (plan_submit(r->plan, &r->err) && plan_collect(r->plan, &r->err) &&
            plan_has_votes(r->plan) != (step == FIRST_STEP))
            error_set(&r->err, "the votes of step %d are miscounted", step);
    }
    return NULL;
}

static void check_like_one_rank(const char *cfg)
{
    net *n = network_load(test_device(), cfg, NULL);
    floats start = network_weights(n);
    plan *p = fed_plan(n, 1);
    double loss = 0;
    for (int step = FIRST_STEP; step <= LAST_STEP; step++) loss = network_step(p, step, RATE);
    floats alone = network_weights(n);

    thread_rank *all = plan_on_ranks(cfg);
    on_both(all, take_steps);
    floats first = network_weights(all[0].net), second = network_weights(all[1].net);
    assert_memory_equal(first.values, second.values, first.count * sizeof(float));
    assert_near(plan_loss(all[1].plan), loss, 1e-4 * loss);
    assert_near(floats_distance(first, alone), 0, 1e-4 * floats_distance(start, alone));
}

DEVICE_TEST(random_networks_step_as_on_one_rank, CPU_ONLY)
{
    for (int seed = 0; seed < 60; seed++) {
        const char *cfg = random_cfg_write(seed, false).path;
        if (network_open(cfg)->settings.subdivisions >= RANKS && test_case(seed))
            check_like_one_rank(cfg);
    }
}

#define WIDE "[conv]\nbatch_normalize=1\nfilters=64\nsize=3\npad=1\nactivation=mish\n"

static const char *write_wide_cfg(const char *freezing)
{
    return test_write("wide.cfg",
                      test_format("[net]\nwidth=4\nheight=4\nchannels=3\nbatch=6\nsubdivisions=3\n"
                                  "max_batches=2004\nema_alpha=.5\n"
                                  "[crop]\ncrop_width=3\ncrop_height=3\nflip=1\n" WIDE WIDE
                                  "%s\n" WIDE "[dropout]\ndropblock=1\nprobability=.3\n" WIDE
                                  "[connected]\noutput=5\nactivation=linear\n[softmax]\n",
                                  freezing));
}

DEVICE_TEST(averages_and_frozen_layers_are_as_on_one_rank, CPU_ONLY)
{
    static const char *const keys[] = {"", "stopbackward=1", "train_only_bn=1", "dont_update=1003"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (test_case(i)) check_like_one_rank(write_wide_cfg(keys[i]));
}

/* For each bucket in turn, how many weight gradients are still to come. */
static const char *describe_buckets(const char *freezing)
{
    const thread_rank *r = &plan_on_ranks(write_wide_cfg(freezing))[1];
    plan_contents run = plan_describe(r->plan);
    const char *text = "", *gradients = r->net->homes[HOME_GRADIENTS];
    for (int i = run.op_count - 1, later = 0; i >= 0; i--) {
        const op *o = &run.ops[i];
        later += o->kind == OP_CONV_WEIGHT_GRAD;
        size_t offset = (uintptr_t)o->out.data - (uintptr_t)gradients;
        if (o->kind == OP_SUM_RANKS && offset < r->net->params.floats * sizeof(float))
            text = test_format(" %d%s", later, text);
    }
    return text;
}

DEVICE_TEST(buckets_leave_while_the_backward_pass_goes_on, CPU_ONLY)
{
    assert_string_equal(describe_buckets(""), " 3 1 0");
    assert_string_equal(describe_buckets("stopbackward=1"), " 1 0");
}

enum { IMAGES = 10 };
static atomic_int readings[IMAGES];

/* Image i is i pixels wide, so the first cannot be read. */
static bool read_counted(image *im, const dataset_item *item, error *err)
{
    readings[item->class_id]++;
    return item->class_id ? image_create(im, item->class_id, 1, err) : error_set(err, "empty");
}

static void *open_cache(void *context)
{
    thread_rank *r = context;
    cache_request request = {.device_share = 0.5f, .read = read_counted, .ranks = &r->group};
    r->cache = image_cache_open(r->cpu, &r->set, &request, &r->err);
    return NULL;
}

DEVICE_TEST(a_rank_decodes_its_share_and_what_it_uses, CPU_ONLY)
{
    thread_rank *all = open_ranks();
    for (thread_rank *r = all; r < all + RANKS; r++) {
        r->set = (dataset){"set", test_alloc(IMAGES, sizeof(dataset_item)), .count = IMAGES};
        for (int i = 0; i < IMAGES; i++) r->set.items[i] = (dataset_item){"image", .class_id = i};
    }
    on_both(all, open_cache);
    for (int i = 1; i < IMAGES; i++) assert_int_equal(readings[i], 1);
    for (thread_rank *r = all; r < all + RANKS; r++) {
        assert_int_equal(r->set.count, IMAGES - 1);
        assert_int_equal(image_cache_census(r->cache).on_device, IMAGES - 1);
        image fetched[3];
        for (int again = 0; again < 2; again++)
            assert_ok(image_cache_fetch(r->cache, fetched, (int[]){7, 1, 7}, 3, test_error()));
        assert_true(fetched[0].width == 8 && fetched[1].width == 2);
        image_cache_close(r->cache);
    }
    for (int i = 1; i < IMAGES; i++) assert_int_equal(readings[i], 1 + (i == 8 || i == 2));
}
