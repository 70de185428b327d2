/* The state behind a GPU's `device`, shared by the files that implement its functions. */
#pragma once

#include "cuda/queue.cuh"

/* Pinned memory for transfers, filled from the front. */
struct staging_block {
    char *host;
    char *relay; /* as much on the device, made on first use */
    size_t used;
    cudaEvent_t drained;
    uint64_t last_ticket; /* of the downloads queued before it was full */
};

struct pending_download {
    void *to;
    const void *staged;
    size_t bytes;
    cudaEvent_t arrived;
};

enum { STAGING_BLOCK_BYTES = 2 << 20, STAGING_BLOCKS = 512, PENDING_DOWNLOADS = 256 };

struct gpu_staging {
    staging_block blocks[STAGING_BLOCKS]; /* a ring: the one after `current` is the oldest */
    int block_count, current;
    pending_download downloads[PENDING_DOWNLOADS]; /* by ticket */
    uint64_t issued, delivered;                    /* tickets, from 1 */
    cudaStream_t relay_stream;
    cudaEvent_t relayed;
};

struct gpu_device {
    device base;
    int ordinal;
    gpu_card card;
    cudaStream_t stream;       /* all work is ordered by this one */
    cudaStream_t side_stream;  /* records a graph's second branch */
    cudaStream_t ranks_stream; /* and its third */
    cudaError_t status;        /* the first failure */
    gpu_staging staging;
};

/* Each function of the interface starts here, since threads may take turns with a device. */
static inline gpu_device *gpu_enter(device *d)
{
    auto *g = reinterpret_cast<gpu_device *>(d);
    gpu_check(&g->status, cudaSetDevice(g->ordinal));
    return g;
}

/* Describes a failure in `err`, if `status` is one, and returns whether it is not. */
bool gpu_report(const gpu_device *g, cudaError_t status, error *err);

void transfer_upload(device *d, void *to, const void *from, size_t bytes);
void *transfer_pin(device *d, size_t bytes);
void transfer_unpin(device *d, void *memory);
void transfer_upload_pinned(device *d, void *to, const void *from, size_t bytes);
uint64_t transfer_download(device *d, void *to, const void *from, size_t bytes);
bool transfer_wait(device *d, uint64_t ticket, error *err);
void transfer_close(gpu_staging *s);

size_t program_scratch_bytes(device *d, const op *o);
device_program *program_compile(device *d, const op *ops, int count, error *err);
void program_run(device *d, device_program *program);
void program_discard(device *d, device_program *program);
int program_profile(device *d, device_program *program, kernel_time *times, int capacity);
