/* The functions and structs of Darknet's own library, which darknet.py and other wrappers look up
 * by name and declare for themselves. docs/library.md describes them.
 *
 * They have no way to return an error. So unlike the rest of the library they print on standard
 * error, and then return NULL, an empty image or no detections, which all of them accept. */
#pragma once

#include "darknet.h"
#include "data/planar.h"
#include "math/box.h"

#include <assert.h>

typedef struct classic_network classic_network;

typedef struct {
    int classes;
    char **names;
} classic_metadata;

typedef struct {
    box bbox;
    int classes, best_class_idx;
    float *prob, *mask;
    float objectness;
    int sort_class;
    float *uc;
    int points;
    float *embeddings;
    int embedding_size;
    float sim;
    int track_id;
} classic_detection;

typedef struct {
    int num;
    classic_detection *dets;
} classic_detections;

/* One of the C# wrappers' records. */
typedef struct {
    uint32_t left, top, w, h;
    float prob;
    uint32_t obj_id, track_id, frames_counter;
    float x_3d, y_3d, z_3d;
} classic_record;

enum { CLASSIC_RECORDS = 1000 }; /* that their container holds */

static_assert(sizeof(planar_image) == 24 && sizeof(classic_detection) == 88 &&
                  sizeof(classic_record) == 44,
              "wrappers rely on these layouts");

/* classic_network.c */
DARKNET_API void cuda_set_device(int gpu);
DARKNET_API void init_cpu(void);
DARKNET_API classic_network *load_network_custom(const char *cfg, const char *weights, int clear,
                                                 int batch);
DARKNET_API classic_network *load_network(const char *cfg, const char *weights, int clear);
DARKNET_API void free_network_ptr(classic_network *n);
DARKNET_API int network_width(const classic_network *n);
DARKNET_API int network_height(const classic_network *n);
DARKNET_API void set_batch_network(classic_network *n, int batch);
DARKNET_API void reset_rnn(classic_network *n);
DARKNET_API const float *network_predict_ptr(classic_network *n, const float *input);
DARKNET_API const float *network_predict_image(classic_network *n, planar_image im);
DARKNET_API const float *network_predict_image_letterbox(classic_network *n, planar_image im);
DARKNET_API classic_detection *get_network_boxes(classic_network *n, int w, int h, float thresh,
                                                 float hier, const int *map, int relative, int *num,
                                                 int letter);
DARKNET_API classic_detection *make_network_boxes(classic_network *n, float thresh, int *num);
DARKNET_API classic_detections *network_predict_batch(classic_network *n, planar_image images,
                                                      int batch, int w, int h, float thresh,
                                                      float hier, const int *map, int relative,
                                                      int letter);
DARKNET_API void free_detections(classic_detection *dets, int count);
DARKNET_API void free_batch_detections(classic_detections *lists, int count);

/* classic_results.c */
DARKNET_API void do_nms_sort(classic_detection *dets, int count, int classes, float thresh);
DARKNET_API void diounms_sort(classic_detection *dets, int count, int classes, float thresh,
                              int kind, float beta);
DARKNET_API void do_nms_obj(classic_detection *dets, int count, int classes, float thresh);
DARKNET_API char *detection_to_json(const classic_detection *dets, int count, int classes,
                                    const char *const *names, long long frame_id,
                                    const char *filename);
DARKNET_API void top_k(const float *values, int count, int k, int *indices);
DARKNET_API classic_metadata get_metadata(const char *data_path);
DARKNET_API void free_ptrs(void **pointers, int count);

/* classic_image.c */
DARKNET_API planar_image make_image(int w, int h, int c);
DARKNET_API void free_image(planar_image im);
DARKNET_API planar_image load_image_color(const char *path, int w, int h);
DARKNET_API void copy_image_from_bytes(planar_image im, const uint8_t *bytes);
DARKNET_API planar_image resize_image(planar_image im, int w, int h);
DARKNET_API planar_image resize_min(planar_image im, int side);
DARKNET_API planar_image letterbox_image(planar_image im, int w, int h);
DARKNET_API planar_image crop_image(planar_image im, int left, int top, int w, int h);
DARKNET_API void rgbgr_image(planar_image im);

/* classic_csharp.c */
DARKNET_API int init(const char *cfg, const char *weights, int gpu, int batch);
DARKNET_API int detect_image(const char *path, classic_record *container);
DARKNET_API int detect_mat(const uint8_t *encoded, size_t size, classic_record *container);
DARKNET_API int dispose(void);
DARKNET_API int get_device_count(void);
DARKNET_API int get_device_name(int gpu, char *name);
DARKNET_API bool built_with_cuda(void);
DARKNET_API bool built_with_cudnn(void);
DARKNET_API bool built_with_opencv(void);
