#include "data/waves.h"

#include "base/random.h"
#include "data/array.h"

#include <math.h>

enum { SAMPLES = 256, SLICES = 8, SIDE = 16, CLASSES = 4 };

/* The class is in the file's name, where a classifier's list has it. */
static const char *const signal_endings[] = {"_sine_wave.npy", "_square_wave.npy",
                                             "_rising_saw.npy", "_falling_saw.npy"};
static const char *const volume_endings[] = {"_moves_right.npy", "_moves_down.npy",
                                             "_moves_left.npy", "_moves_up.npy"};

static float waveform(int class_id, float turns)
{
    float phase = turns - floorf(turns), sine = sinf(2 * (float)M_PI * phase);
    const float values[CLASSES] = {sine, copysignf(1, sine), 2 * phase - 1, 1 - 2 * phase};
    return values[class_id];
}

static bool write_signal(generated_item item, uint64_t key)
{
    struct {
        char header[ARRAY_HEADER_BYTES];
        float values[SAMPLES];
    } file;
    random_stream random = random_start(key, 0);
    int class_id = (int)(item.index % CLASSES);
    float period = random_between(&random, 14, 60), start = random_between(&random, 0, 1);
    float amplitude = random_between(&random, 0.5f, 1.5f), offset = random_between(&random, -1, 1);
    for (int i = 0; i < SAMPLES; i++)
        file.values[i] = offset + amplitude * waveform(class_id, start + (float)i / period) +
                         random_between(&random, -0.5f, 0.5f);
    array_header(file.header, 1, 1, SAMPLES);
    return generated_write_file(item, signal_endings[class_id], &file, sizeof file);
}

/* The blob wraps round the edges, so that its place in a slice says nothing of its direction. */
static float wrapped_distance(int position, float centre)
{
    return remainderf((float)position - centre, SIDE);
}

static bool write_volume(generated_item item, uint64_t key)
{
    struct {
        char header[ARRAY_HEADER_BYTES];
        float values[SLICES][SIDE][SIDE];
    } file;
    random_stream random = random_start(key, 1);
    int class_id = (int)(item.index % CLASSES);
    float angle = ((float)class_id + random_between(&random, -0.3f, 0.3f)) * (float)M_PI / 2;
    float speed = random_between(&random, 0.6f, 1.2f), radius = random_between(&random, 1.5f, 2.5f);
    float start_x = random_between(&random, 0, SIDE), start_y = random_between(&random, 0, SIDE);
    for (int z = 0; z < SLICES; z++)
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++) {
                float distance =
                    hypotf(wrapped_distance(x, start_x + (float)z * speed * cosf(angle)),
                           wrapped_distance(y, start_y + (float)z * speed * sinf(angle))) /
                    radius;
                file.values[z][y][x] =
                    2 * expf(-distance * distance) + random_between(&random, -0.5f, 0.5f);
            }
    array_header(file.header, SLICES, SIDE, SIDE);
    return generated_write_file(item, volume_endings[class_id], &file, sizeof file);
}

const generator signals_generator = {2000, 400, .write = write_signal,
                                     .class_endings = signal_endings, .classes = CLASSES};
const generator volumes_generator = {2000, 400, .write = write_volume,
                                     .class_endings = volume_endings, .classes = CLASSES};
