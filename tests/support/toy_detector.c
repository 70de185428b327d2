#include "toy_detector.h"

#define CONV(filters) "[convolutional]\nfilters=" #filters "\nsize=1\nactivation=linear\n"

static const char cfg[] = "[net]\nwidth=32\nheight=32\nchannels=3\n"
                          "[maxpool]\nsize=8\nstride=8\npadding=0\n" CONV(2) CONV(2) CONV(2)
                              CONV(7) "[yolo]\nclasses=2\nnum=1\nanchors=8,8\n";

void toy_write_model(float gain)
{
    struct {
        int32_t version[3], seen[2];
        struct {
            float biases[2], kernel[2][3];
        } red_and_green;
        struct {
            float biases[2], kernel[2][2];
        } grow, shrink;
        float biases[7], kernel[7][2];
    } weights = {
        .version = {0, 2, 5},
        .red_and_green.kernel = {{gain, 0, 0}, {0, gain, 0}},
        .grow.kernel = {{gain, 0}, {0, gain}},
        .shrink.kernel = {{1 / gain, 0}, {0, 1 / gain}},
        .biases = {[4] = -8, -8, -8},
        .kernel = {[4] = {10 / gain, 10 / gain}, {20 / gain, 0}, {0, 20 / gain}},
    };
    test_write_bytes("w.weights", &weights, sizeof weights);
    test_write("n.cfg", cfg);
    test_write("o.names", "ruby\njade\n");
    test_write("o.data", "classes=2\nnames=o.names\nvalid=valid.txt\n");
}

image toy_image(int column, int row, int colour)
{
    image im = {test_alloc((size_t)TOY_SIDE * TOY_SIDE, IMAGE_PIXEL_BYTES), .width = TOY_SIDE,
                .height = TOY_SIDE};
    for (int y = 2; y < TOY_CELL - 2; y++)
        for (int x = 2; x < TOY_CELL - 2; x++)
            image_pixel(&im, column * TOY_CELL + x, row * TOY_CELL + y)[colour] = 255;
    return im;
}

const char *toy_write_image(const char *name, int column, int row, int colour)
{
    image im = toy_image(column, row, colour);
    assert_ok(image_write(&im, test_path("toy.png"), test_error()));
    size_t size = 0;
    const char *bytes = test_read(test_path("toy.png"), &size);
    return test_write_bytes(name, bytes, size);
}

void toy_write_set(void)
{
    const char *list = "";
    for (int i = 0; i < TOY_IMAGES; i++) {
        int column = i % 4, row = i / 2;
        toy_write_image(test_format("img/a%d.png", i), column, row, i % 2);
        test_write(test_format("img/a%d.txt", i),
                   test_format("%d %g %g 0.25 0.25\n", i % 2, (column + 0.5) / 4, (row + 0.5) / 4));
        list = test_format("%simg/a%d.png\n", list, i);
    }
    test_write("train.txt", list);
    test_write("valid.txt", list);
}

void toy_write_project(void)
{
    toy_write_set();
    test_write("o.data", "train=train.txt\nvalid=valid.txt\n");
    test_write("n.cfg",
               "[net]\ndata=o.data\nwidth=16\nheight=16\nchannels=3\nbatch=4\nmax_batches=20\n"
               "[convolutional]\nfilters=8\nsize=3\nstride=2\npad=1\nactivation=leaky\n"
               "[maxpool]\nstride=2\n" CONV(auto) "[yolo]\nclasses=2\nnum=1\nanchors=4,4\n");
}
