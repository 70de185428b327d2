#include "data/presets.h"

#include <string.h>

static const char voc_names[] =
    "aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse, "
    "motorbike, person, pottedplant, sheep, sofa, train, tvmonitor";

static const char coco_names[] =
    "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire "
    "hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, "
    "zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports "
    "ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine "
    "glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot "
    "dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, "
    "mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, "
    "clock, vase, scissors, teddy bear, hair drier, toothbrush";

static const struct {
    const char *path, *train, *valid, *eval, *names;
} presets[] = {
    {"builtin:voc", "data/voc/train.txt", "data/voc/2007_test.txt", "voc", voc_names},
    {"builtin:voc-recall", NULL, "data/voc.2007.test", NULL, voc_names},
    {"builtin:coco", "data/coco.trainval.txt", "data/coco_val_5k.list", "coco", coco_names},
    {"builtin:coco-recall", NULL, "data/voc/test/2007_test.txt", NULL, coco_names},
};

bool preset_find(data_file *data, const char *path)
{
    for (int i = 0; i < COUNT_OF(presets); i++) {
        if (strcmp(path, presets[i].path) != 0) continue;
        *data = (data_file){.section = {.path = presets[i].path, .name = ""},
                            .train = presets[i].train,
                            .valid = presets[i].valid,
                            .eval = presets[i].eval,
                            .preset_names = presets[i].names};
        return true;
    }
    return false;
}
