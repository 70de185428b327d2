/* The settings and records of the detector's ops.
 *
 * OP_YOLO, OP_YOLO_LOSS and OP_DECODE have yolo_settings, and in `table` one record that holds the
 * head's own anchors, then the network's, then any class weights or tree.
 *
 * An image's slots are numbered through all heads: by head, then by cell, then by anchor. */
#pragma once

#include "math/head.h"

/* What to look for in one image. */
typedef struct {
    float threshold;                /* that a score must exceed; not negative */
    float left, top, width, height; /* of the part of the input that boxes are measured in */
} decode_request;

/* One byte for each slot. An image's are followed by bytes that hold anything, up to a multiple of
 * SLOT_STATE_RUN. */
enum { SLOT_STATE_RUN = 16 };
enum { SLOT_EMPTY, SLOT_FOUND, SLOT_NOT_FINITE };

/* The record of a slot that is SLOT_FOUND is its box, then a score for each class, which is 0
 * unless it exceeds the threshold. The others' records hold anything. */
MATH_FN size_t slot_record_bytes(int classes)
{
    return sizeof(box) + ROUND_UP((size_t)classes * sizeof(float), sizeof(box));
}

typedef struct {
    yolo_settings head;
    int first_slot;
} decode_settings;

typedef struct {
    int classes;
    suppression_rule rule;
} suppress_settings;

/* A box may be there once for each class. */
typedef struct {
    box bounds;
    float score;
    int class_id, slot;
} detection;

/* The most that could be found is far more than ever is, so the list is the host's to size. If it
 * is too short it holds anything, and the counts are still right. */
typedef struct {
    detection *list; /* on the device */
    uint64_t capacity;
    float overlap; /* a box suppresses a weaker one that it overlaps by more; not negative */
} suppress_request;

typedef struct {
    int count;
    int not_finite; /* 1 if any head's input was, and the detections are then meaningless */
} suppress_report;
