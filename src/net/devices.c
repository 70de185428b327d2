#include "net/devices.h"

#include "base/text.h"
#include "cpu/cpu.h"
#include "cuda/gpu.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_COUNT = 4096 };

static const char *const dtype_names[] = {
    [DTYPE_F32] = "fp32", [DTYPE_F16] = "fp16", [DTYPE_BF16] = "bf16"};
static const char *const tier_names[] = {
    [TIER_BEST] = "best", [TIER_MMA] = "mma", [TIER_GENERAL] = "general"};

static int find_name(const char *name, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (strcasecmp(name, names[i]) == 0) return i;
    return -1;
}

/* -1 unless the text is a small whole number. */
static int read_count(const char *text)
{
    double number = 0;
    bool valid = text_to_number(text, &number) && number >= 0 && number <= MAX_COUNT;
    return valid && number == (int)number ? (int)number : -1;
}

static bool is_automatic(const char *name)
{
    return !name || strcasecmp(name, "auto") == 0;
}

static device *open_cpu(error *err)
{
    const char *limit = getenv("DARKNET_THREADS");
    int threads = limit ? read_count(limit) : 0;
    if (threads >= 0) return cpu_open(threads, err);
    error_set(err, "DARKNET_THREADS=%s is not a number of threads\n  fix: use 1 to %d", limit,
              MAX_COUNT);
    return NULL;
}

static device *open_chosen_gpu(int ordinal, conv_tier tier, error *err)
{
    device *gpu = gpu_open(ordinal, tier, err);
    if (!gpu && gpu_built_in()) error_append(err, "\n  fix: use a GPU that works, or the CPU");
    return gpu;
}

device *device_open(const char *name, error *err)
{
    const char *tier_name = getenv("DARKNET_TIER");
    int tier = tier_name ? find_name(tier_name, tier_names, COUNT_OF(tier_names)) : TIER_BEST;
    if (tier < 0) {
        error_set(err, "DARKNET_TIER=%s is not known\n  fix: use best, mma or general", tier_name);
        return NULL;
    }
    if (is_automatic(name)) {
        device *gpu = gpu_open(0, (conv_tier)tier, err);
        if (gpu) return gpu;
        if (gpu_built_in())
            error_warn(err, "using the CPU: %.*s", (int)strcspn(err->message, "\n"), err->message);
        return open_cpu(err);
    }
    if (strcasecmp(name, "cpu") == 0) return open_cpu(err);
    int ordinal = strncasecmp(name, "gpu:", 4) == 0 ? read_count(name + 4)
                  : strcasecmp(name, "gpu") == 0    ? 0
                                                    : -1;
    if (ordinal >= 0) return open_chosen_gpu(ordinal, (conv_tier)tier, err);
    error_set(err, "\"%s\" is not a device\n  fix: use cpu, gpu, or gpu:N for card N", name);
    return NULL;
}

bool device_append_list(error *err)
{
    error_append(err, "\nThe devices here are: cpu");
    device *gpu;
    for (int ordinal = 0; (gpu = gpu_open(ordinal, TIER_BEST, &(error){0})); ordinal++) {
        error_append(err, ", gpu:%d (%s)", ordinal, gpu->name);
        gpu->close(gpu);
    }
    return false;
}

bool device_precision(dtype *type, const device *d, const char *name, bool training, error *err)
{
    if (is_automatic(name)) {
        *type = training ? d->train_type : d->infer_type;
        return true;
    }
    int found = find_name(name, dtype_names, COUNT_OF(dtype_names));
    if (found < 0)
        return error_set(err, "\"%s\" is not a precision\n  fix: use fp32, fp16 or bf16", name);
    if (found == DTYPE_F16 && training)
        return error_set(err, "fp16 rounds small gradients to 0, so it cannot train\n"
                              "  fix: use bf16, which is as fast, or fp32");
    if (found != DTYPE_F32 && !d->is_gpu)
        return error_set(err, "the CPU does not compute in %s\n  fix: use fp32, or a GPU", name);
    *type = (dtype)found;
    return true;
}

const char *dtype_name(dtype type)
{
    return dtype_names[type];
}
