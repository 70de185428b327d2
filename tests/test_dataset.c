/* Lists, labels, class names and .data files, as people write them. */
#include "test.h"

#include "data/cache.h"
#include "data/data_file.h"
#include "data/paths.h"
#include "data/scene.h"

#include <string.h>
#include <unistd.h>

static const char CLEAN_ROW[] = "1 0.25 0.5 0.125 0.75\n";

static void write_image(const char *name)
{
    image im = {test_alloc((size_t)40 * 20, IMAGE_PIXEL_BYTES), .width = 40, .height = 20};
    assert_ok(image_write(&im, test_write(name, ""), test_error()));
}

static bool read_list(dataset *set, const char *text)
{
    return dataset_read(set, test_arena(), test_write("list.txt", text), NULL, 2, test_error());
}

static bool read_labels(dataset *set, const char *text)
{
    write_image("a.jpg");
    test_write("a.txt", text);
    return read_list(set, "a.jpg");
}

static void assert_clean_box(const dataset_item *item)
{
    const labelled_box expected = {{0.25f, 0.5f, 0.125f, 0.75f}, 1};
    assert_int_equal(item->box_count, 1);
    assert_memory_equal(item->boxes, &expected, sizeof expected);
}

TEST(rows_with_one_meaning_are_read_without_complaint)
{
    static const char *const files[] = {
        CLEAN_ROW,
        "\xEF\xBB\xBF# class x y w h\r\n\r\n1\t0.25\t0.5 0.125  0.75  \r\n",
        "1.000000000000000000e+00 2.5e-01 5e-01 1.25e-01 7.5e-01",
        "1.0 .25 .5 .125 .75 # a cat",
        "1,0.25,0.5,0.125,0.75",
        "1, 0.25, 0.5, 0.125, 0.75",
        "1 0,25 0,5 0,125 0,75",
        "1;0,25;0,5;0,125;0,75",
    };
    for (int i = 0; i < COUNT_OF(files); i++) {
        dataset set;
        assert_ok(read_labels(&set, files[i]));
        assert_clean_box(&set.items[0]);
    }
    assert_string_equal(test_warnings(), "");
}

TEST(a_line_may_hold_several_boxes)
{
    dataset set;
    assert_ok(read_labels(&set, "0 .1 .1 .1 .1 1 .2 .2 .2 .2 0 .3 .3 .3 .3"));
    assert_int_equal(set.items[0].box_count, 3);
}

TEST(repaired_rows_get_a_warning)
{
    static const struct {
        const char *file, *warning;
    } cases[] = {
        {"1 .1875 .125 .3125 .125 .3125 .875 .1875 .875", "polygons"},
        {"1 .25 .5 .125 .75\n0 .5 .5 0 0\n0 1.3 .5 .2 .2", "misses): 2"},
        {"1 .25 .5 .125 .75\n1 .25 .5 .125 .75", "counted once: 1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        dataset set;
        assert_ok(read_labels(&set, cases[i].file));
        assert_clean_box(&set.items[0]);
        assert_contains(test_warnings(), cases[i].warning);
    }
}

TEST(wrong_rows_stop_with_their_line_and_a_fix)
{
    static const struct {
        const char *row, *cause;
    } cases[] = {
        {"0 10 10 20 5", "0 0.2500 0.5000 0.5000 0.2500"},
        {"0 .5 .5 .2 .2 0.93", "too many fields"},
        {"0 .5 .5 .2", "too few fields"},
        {"cat .5 .5 .2 .2", "not a number"},
        {"0 nan nan nan nan", "not a number"},
        {"1.5 .5 .5 .2 .2", "no class 1.5"},
        {"-1 .5 .5 .2 .2", "from 0 to 1"},
        {"2 .5 .5 .2 .2", "ids start at 0"},
        {"0 .5 .5 -.2 .2", "negative"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        dataset set;
        assert_false(read_labels(&set, test_format("%s%s", CLEAN_ROW, cases[i].row)));
        assert_contains(test_error()->message, "a.txt:2: ");
        assert_contains(test_error()->message, cases[i].cause);
        assert_contains(test_error()->message, "\n  fix: ");
    }
}

TEST(faults_are_listed_together_with_their_total)
{
    const char *rows = "";
    for (int i = 0; i < 25; i++) rows = test_format("%s7 .5 .5 .1 .1\n", rows);
    dataset set;
    assert_false(read_labels(&set, rows));
    assert_contains(test_error()->message, "a.txt:10: ");
    assert_null(strstr(test_error()->message, "a.txt:11: "));
    assert_contains(test_error()->message, "25 faults");
}

TEST(images_and_their_labels_are_found)
{
    static const struct {
        const char *listed, *image, *labels;
    } cases[] = {
        {"\xEF\xBB\xBF./img/a.jpg  \r\n\r\n", "img/a.jpg", "img/a.txt"},
        {"img\\b.Jpg", "img/b.Jpg", "img/b.txt"},
        {"\"Ann's set/c.jpg.rf.1f.jpg\"", "Ann's set/c.jpg.rf.1f.jpg", "Ann's set/c.jpg.rf.1f.txt"},
        {"v1.2/d", "v1.2/d", "v1.2/d.txt"},
        {"images/x/images/t/e.jpg", "images/x/images/t/e.jpg", "images/x/labels/t/e.txt"},
        {"VOC/JPEGImages/f.png", "VOC/JPEGImages/f.png", "VOC/labels/f.txt"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_image(cases[i].image);
        test_write(cases[i].labels, CLEAN_ROW);
        dataset set;
        assert_ok(read_list(&set, cases[i].listed));
        assert_int_equal(set.count, 1);
        assert_clean_box(&set.items[0]);
    }
    assert_string_equal(test_warnings(), "");
}

TEST(a_path_steps_out_of_a_folder_but_not_out_of_a_link)
{
    const char *found = test_write("real/data/o.data", "");
    const char *cfg = test_write("real/cfg/n.cfg", "");
    assert_string_equal(path_resolve(test_arena(), "../data/o.data", NULL, cfg, test_error()),
                        found);
    assert_int_equal(symlink("real/cfg", test_path("link")), 0);
    assert_string_equal(
        path_resolve(test_arena(), "../data/o.data", NULL, test_path("link/n.cfg"), test_error()),
        test_path("link/../data/o.data"));
}

TEST(a_set_needs_images_and_boxes)
{
    dataset set;
    assert_false(read_list(&set, "\n"));
    assert_contains(test_error()->message, "lists no image");
    assert_false(read_list(&set, "images/a.jpg"));
    assert_contains(test_error()->message, "list.txt:1: there is no file");
    write_image("images/a.jpg");
    assert_false(read_list(&set, "images/a.jpg"));
    assert_contains(test_error()->message, "labels/a.txt");
}

TEST(only_a_missing_label_file_is_worth_a_warning)
{
    dataset set;
    assert_ok(read_labels(&set, CLEAN_ROW));
    write_image("b.jpg");
    write_image("c.jpg");
    test_write("b.txt", "");
    assert_ok(read_list(&set, "a.jpg\nb.jpg\nc.jpg"));
    assert_int_equal(set.count, 3);
    assert_contains(test_warnings(), "background: 1\n");
    assert_contains(test_warnings(), "c.txt");
}

DEVICE_TEST(unreadable_images_are_dropped_unless_they_are_most, CPU_ONLY)
{
    const cache_request request = {.channels = 3, .device_share = 0.1f};
    dataset set;
    assert_ok(read_labels(&set, CLEAN_ROW));
    test_write("text.jpg", "text");
    assert_ok(read_list(&set, "absent.jpg\na.jpg\ntext.jpg\na.jpg"));
    image_cache *cache = image_cache_open(test_device(), &set, &request, test_error());
    assert_ok(cache);
    image_cache_close(cache);
    assert_int_equal(set.count, 2);
    assert_int_equal(set.listed, 4);
    for (int i = 0; i < set.count; i++) assert_clean_box(&set.items[i]);
    assert_contains(test_warnings(), "list.txt:3: ");

    assert_ok(read_list(&set, "text.jpg\na.jpg\ntext.jpg"));
    assert_null(image_cache_open(test_device(), &set, &request, test_error()));
    assert_contains(test_error()->message, "most of these images");
}

static const char **read_names(const char *text)
{
    return names_read(test_arena(), test_write("o.names", text), 2, "n.cfg", test_error());
}

TEST(names_are_trimmed_and_counted)
{
    const char **names = read_names("\xEF\xBB\xBF"
                                    "caf\xC3\xA9 \r\nsea lion\r\n\r\n");
    assert_ok(names);
    assert_string_equal(names[0], "caf\xC3\xA9");
    assert_string_equal(names[1], "sea lion");
    assert_string_equal(test_warnings(), "");
    assert_ok(read_names("a\n\nb"));
    assert_contains(test_warnings(), "o.names:2: ");
    assert_null(read_names("a\nb\nc"));
    assert_contains(test_error()->message, "3 names, but n.cfg has classes=2");
}

static bool read_data(data_file *data, const char *name, const char *text)
{
    return data_file_read(data, test_arena(), test_write(name, text), test_error());
}

TEST(a_data_file_finds_paths_beside_itself)
{
    const char *list = test_write("set/my list.txt", "");
    data_file data;
    assert_ok(read_data(&data, "set/o.data",
                        "\xEF\xBB\xBFtrain = my list.txt # all\r\nvalid=\"my list.txt\"\r\n"
                        "backup = \"new folder\"\nclasses=80\neval=coco"));
    assert_string_equal(data_file_training_list(&data, test_error()), list);
    assert_string_equal(data_file_scoring_list(&data, test_error()), list);
    assert_string_equal(data.backup, "new folder");
    assert_string_equal(test_warnings(), "");
    assert_ok(data_file_names(&data, test_arena(), 2, "n.cfg", test_error()));
    assert_contains(test_warnings(), "o.data:4: classes=80");
}

TEST(a_wrong_data_file_is_explained)
{
    data_file data;
    assert_false(read_data(&data, "o.data", "train=a.txt\nval=b.txt"));
    assert_contains(test_error()->message, "`valid`");
    assert_ok(read_data(&data, "o.data", "train=absent.txt"));
    assert_null(data_file_training_list(&data, test_error()));
    assert_contains(test_error()->message, test_path("absent.txt"));
}

TEST(a_generated_set_is_completed_after_an_interruption)
{
    test_write("s/train.txt", "left alone");
    test_write("s/valid_images/0000.jpg", "half written");
    data_file data;
    assert_ok(read_data(&data, "o.data", "generate=shapes\ntrain=s/train.txt\nvalid=s/valid.txt"));
    assert_string_equal(test_read(data.train, NULL), "left alone");

    dataset set;
    assert_ok(dataset_read(&set, test_arena(), data.valid, NULL, SHAPE_CLASSES, test_error()));
    assert_string_equal(test_warnings(), "");
    int boxes[SHAPE_CLASSES] = {0};
    for (const dataset_item *item = set.items; item < set.items + set.count; item++)
        for (int i = 0; i < item->box_count; i++) boxes[item->boxes[i].class_id]++;
    for (int c = 0; c < SHAPE_CLASSES; c++) assert_true(boxes[c] > set.count / 2);
    image first;
    assert_ok(image_read(&first, set.items[0].path, 3, test_error()));
    image_free(&first);
}
