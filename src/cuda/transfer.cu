/* Uploads and downloads. They pass through a ring of pinned blocks, which grows to hold whatever
 * the host queues ahead of the GPU, so the host waits only when that is more than a gigabyte. */
#include "cuda/device.cuh"

#include <string.h>

/* From this size on, a copy inside the card is much quicker than one across the bus. */
enum { RELAY_BYTES = 128 << 10 };

/* Up to this size a kernel copies sooner than the copy engine, which takes microseconds to hand
 * the stream to and from. */
enum { KERNEL_COPY_BYTES = 16 << 10 };

static __global__ void copy_words(uint32_t *to, const volatile uint32_t *from, uint32_t count)
{
    await_previous_kernel();
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) to[i] = from[i];
}

/* Host memory is pinned. */
static void queue_copy(gpu_device *g, void *to, const void *from, size_t bytes)
{
    enum { THREADS = 256, WORD = sizeof(uint32_t) };
    if (bytes == 0) return;
    if (bytes > KERNEL_COPY_BYTES || (bytes | (uintptr_t)to | (uintptr_t)from) % WORD != 0) {
        gpu_check(&g->status, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, g->stream));
        return;
    }
    gpu_queue q = {g->card, false, g->stream};
    auto words = (uint32_t)(bytes / WORD);
    queue_launch(&q, "copy", copy_words, {DIVIDE_UP(words, THREADS), THREADS},
                 static_cast<uint32_t *>(to), static_cast<const uint32_t *>(from), words);
    gpu_check(&g->status, q.status);
}

static bool make_event(gpu_device *g, cudaEvent_t *event)
{
    return *event || gpu_check(&g->status, cudaEventCreateWithFlags(event, cudaEventDisableTiming));
}

static void deliver_until(gpu_device *g, uint64_t ticket)
{
    gpu_staging *s = &g->staging;
    while (s->delivered < MIN(ticket, s->issued)) {
        const pending_download &next = s->downloads[++s->delivered % PENDING_DOWNLOADS];
        if (gpu_check(&g->status, cudaEventSynchronize(next.arrived)) && next.bytes > 0)
            memcpy(next.to, next.staged, next.bytes);
    }
}

/* Puts a new block into the ring after the current one, and moves on to it. */
static bool add_block(gpu_device *g)
{
    gpu_staging *s = &g->staging;
    staging_block block = {};
    if (s->block_count == STAGING_BLOCKS) return false;
    if (cudaMallocHost(&block.host, STAGING_BLOCK_BYTES) != cudaSuccess) return false;
    make_event(g, &block.drained);
    s->current = s->block_count == 0 ? 0 : s->current + 1;
    memmove(&s->blocks[s->current + 1], &s->blocks[s->current],
            (size_t)(s->block_count++ - s->current) * sizeof block);
    s->blocks[s->current] = block;
    return true;
}

static void move_to_next_block(gpu_device *g)
{
    gpu_staging *s = &g->staging;
    staging_block *full = &s->blocks[s->current];
    gpu_check(&g->status, cudaEventRecord(full->drained, g->stream));
    full->last_ticket = s->issued;

    int oldest = (s->current + 1) % s->block_count;
    if (cudaEventQuery(s->blocks[oldest].drained) == cudaErrorNotReady && add_block(g)) return;
    s->current = oldest;
    gpu_check(&g->status, cudaEventSynchronize(s->blocks[oldest].drained));
    deliver_until(g, s->blocks[oldest].last_ticket);
    s->blocks[oldest].used = 0;
}

struct staged_piece {
    staging_block *block;
    size_t offset, bytes; /* no bytes after a failure */
};

/* Room for as much of `bytes` as one block holds. */
static staged_piece stage(gpu_device *g, size_t bytes)
{
    gpu_staging *s = &g->staging;
    if (s->block_count == 0 && !add_block(g)) gpu_check(&g->status, cudaErrorMemoryAllocation);
    if (bytes == 0 || g->status != cudaSuccess) return {};
    bytes = MIN(bytes, (size_t)STAGING_BLOCK_BYTES);
    if (s->blocks[s->current].used + bytes > STAGING_BLOCK_BYTES) move_to_next_block(g);
    staging_block *block = &s->blocks[s->current];
    staged_piece piece = {block, block->used, bytes};
    block->used += ROUND_UP(bytes, 256);
    return piece;
}

/* Sends a piece across the bus at once, beside the work that is queued, and returns where it lands.
 * Only the last hop then waits for its turn. Returns NULL if that gains nothing or has no room. */
static const char *relay(gpu_device *g, staged_piece piece)
{
    gpu_staging *s = &g->staging;
    if (piece.bytes < RELAY_BYTES || cudaStreamQuery(g->stream) != cudaErrorNotReady)
        return nullptr;
    if (!piece.block->relay && cudaMalloc(&piece.block->relay, STAGING_BLOCK_BYTES) != cudaSuccess)
        return nullptr;
    if (!s->relay_stream)
        gpu_check(&g->status, cudaStreamCreateWithFlags(&s->relay_stream, cudaStreamNonBlocking));
    make_event(g, &s->relayed);

    char *landed = piece.block->relay + piece.offset;
    gpu_check(&g->status, cudaMemcpyAsync(landed, piece.block->host + piece.offset, piece.bytes,
                                          cudaMemcpyHostToDevice, s->relay_stream));
    gpu_check(&g->status, cudaEventRecord(s->relayed, s->relay_stream));
    gpu_check(&g->status, cudaStreamWaitEvent(g->stream, s->relayed));
    return landed;
}

void transfer_upload(device *d, void *to, const void *from, size_t bytes)
{
    gpu_device *g = gpu_enter(d);
    staged_piece piece;
    for (size_t done = 0; (piece = stage(g, bytes - done)).bytes > 0; done += piece.bytes) {
        char *staged = piece.block->host + piece.offset;
        memcpy(staged, static_cast<const char *>(from) + done, piece.bytes);
        const char *landed = relay(g, piece);
        queue_copy(g, static_cast<char *>(to) + done, landed ? landed : staged, piece.bytes);
    }
}

void *transfer_pin(device *d, size_t bytes)
{
    void *memory = nullptr;
    gpu_enter(d);
    return cudaMallocHost(&memory, bytes) == cudaSuccess ? memory : nullptr;
}

void transfer_unpin(device *d, void *memory)
{
    gpu_enter(d);
    cudaFreeHost(memory);
}

void transfer_upload_pinned(device *d, void *to, const void *from, size_t bytes)
{
    queue_copy(gpu_enter(d), to, from, bytes);
}

static void queue_download(gpu_device *g, void *to, const void *from, void *staged, size_t bytes)
{
    gpu_staging *s = &g->staging;
    if (s->issued - s->delivered == PENDING_DOWNLOADS) deliver_until(g, s->delivered + 1);
    pending_download *download = &s->downloads[(s->issued + 1) % PENDING_DOWNLOADS];
    if (!make_event(g, &download->arrived)) return;
    *download = {to, staged, bytes, download->arrived};
    s->issued++;
    queue_copy(g, staged, from, bytes);
    gpu_check(&g->status, cudaEventRecord(download->arrived, g->stream));
}

uint64_t transfer_download(device *d, void *to, const void *from, size_t bytes)
{
    gpu_device *g = gpu_enter(d);
    /* The ticket of an empty download still marks a place in the queue. */
    if (bytes == 0) queue_download(g, nullptr, nullptr, nullptr, 0);
    staged_piece piece;
    for (size_t done = 0; (piece = stage(g, bytes - done)).bytes > 0; done += piece.bytes)
        queue_download(g, static_cast<char *>(to) + done, static_cast<const char *>(from) + done,
                       piece.block->host + piece.offset, piece.bytes);
    return g->staging.issued;
}

bool transfer_wait(device *d, uint64_t ticket, error *err)
{
    gpu_device *g = gpu_enter(d);
    deliver_until(g, ticket);
    if (ticket == DEVICE_ALL_WORK) gpu_check(&g->status, cudaStreamSynchronize(g->stream));
    /* After a failure nothing more is delivered, so callers may free what was to receive it. */
    if (g->status != cudaSuccess) g->staging.delivered = g->staging.issued;
    return gpu_report(g, g->status, err);
}

void transfer_close(gpu_staging *s)
{
    for (int i = 0; i < s->block_count; i++) {
        cudaFreeHost(s->blocks[i].host);
        cudaFree(s->blocks[i].relay);
        if (s->blocks[i].drained) cudaEventDestroy(s->blocks[i].drained);
    }
    for (const pending_download &download : s->downloads)
        if (download.arrived) cudaEventDestroy(download.arrived);
    if (s->relayed) cudaEventDestroy(s->relayed);
    if (s->relay_stream) cudaStreamDestroy(s->relay_stream);
}
