/* Prints the objects in images.
 *
 *     cc detect.c -o detect $(pkg-config --cflags --libs darknet)
 *     ./detect net.cfg net.weights dog.jpg */
#include <darknet.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc < 4) {
        fprintf(stderr, "usage: %s CFG WEIGHTS IMAGE...\n", argv[0]);
        return 1;
    }
    darknet_error error;
    darknet_model *model = darknet_open(argv[1], argv[2], NULL, &error);
    bool sound = model != NULL;
    for (int i = 3; sound && i < argc; i++) {
        darknet_detections found;
        sound = darknet_detect_file(model, argv[i], 0.25f, &found, &error);
        for (int k = 0; k < found.count; k++) {
            const darknet_detection *d = &found.items[k];
            printf("%s: %s %.2f at %.0f, %.0f, %.0f x %.0f\n", argv[i], d->name, d->score, d->left,
                   d->top, d->width, d->height);
        }
    }
    if (!sound) fprintf(stderr, "%s\n", error.message);
    darknet_close(model);
    return sound ? 0 : 1;
}
