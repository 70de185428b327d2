/* The program on a machine without a GPU, which any machine becomes when its cards are hidden. */
#include "support/network.h"

#include "cuda/gpu.h"

#include <string.h>

static program_result detect_without_gpu(const char *device_name)
{
    static const char image[] = "P6 1 1 255 rgb";
    const char *cfg = test_write("n.cfg", "[net]\nwidth=4\nheight=4\nchannels=3\n"
                                          "[convolutional]\nfilters=6\nactivation=linear\n"
                                          "[yolo]\nclasses=1\nanchors=2,2\n");
    const char *weights = test_path("n.weights");
    assert_ok(net_save(network_load(test_device(), cfg, NULL), weights, test_error()));
    program_setting hidden = {.folder = test_folder(),
                              .environment = (const char *const[]){"CUDA_VISIBLE_DEVICES=", NULL}};
    return test_darknet(hidden,
                        (const char *const[]){"detect", cfg, weights, test_write("a.ppm", image),
                                              "--names", test_write("n.names", "thing\n"),
                                              "--thresh", "0.01", "--device", device_name, NULL});
}

DEVICE_TEST(a_cuda_build_says_so_in_one_line_and_uses_the_cpu, CPU_ONLY)
{
    program_result chosen = detect_without_gpu("auto"), cpu = detect_without_gpu("cpu");
    assert_int_equal(chosen.status, 0);
    assert_contains(chosen.out, "thing");
    assert_string_equal(strstr(chosen.out, "thing"), strstr(cpu.out, "thing"));
    if (gpu_built_in()) {
        assert_contains(chosen.err, "using the CPU");
        chosen.err += strcspn(chosen.err, "\n") + 1;
    }
    assert_string_equal(chosen.err, cpu.err);
}

DEVICE_TEST(asking_for_the_gpu_fails, CPU_ONLY)
{
    program_result result = detect_without_gpu("gpu");
    assert_int_equal(result.status, 1);
    assert_string_equal(result.out, "");
    assert_contains(result.err, gpu_built_in() ? "GPU" : "CUDA");
}

TEST(an_old_driver_is_named_with_its_version)
{
    if (!gpu_built_in()) test_skip("this program was built without CUDA");
    const char *source = test_write(
        "driver.c", "int cuDriverGetVersion(int *version) { *version = 11040; return 0; }\n");
    const char *const compile[] = {
        "cc", "-shared", "-fPIC", source, "-o", test_path("libcuda.so.1"), NULL};
    assert_int_equal(test_run((program_setting){0}, compile).status, 0);
    program_setting old = {.environment = (const char *const[]){
                               test_format("LD_LIBRARY_PATH=%s", test_folder()), NULL}};
    program_result result = test_darknet(
        old, (const char *const[]){"bench", "cfg/net.cfg", "infer", "--device", "gpu", NULL});
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "the NVIDIA driver supports CUDA 11.4");
    assert_contains(result.err, "update the driver");
}
