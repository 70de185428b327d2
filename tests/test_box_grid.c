/* A search of the grid gives every box that comparing all pairs would, and few others. */
#include "test.h"

#include "base/random.h"
#include "math/box_grid.h"
#include "math/overlap.h"

static box_grid fill_grid(const box *boxes, int count)
{
    int chains = box_grid_chains(count);
    box_grid grid = box_grid_start(test_alloc((size_t)chains, sizeof(int)),
                                   test_alloc((size_t)count, sizeof(int)), chains);
    for (int i = 0; i < count; i++) box_grid_add(&grid, boxes[i]);
    return grid;
}

TEST(a_search_misses_no_box)
{
    enum { COUNT = 400 };
    static const float limits[] = {0, 1e-30f, 0.05f, 0.45f, 0.9f}, units[] = {1, 4000, 1e-4f};
    for (int number = 0; number < 15; number++) {
        random_stream r = random_start(5, (uint64_t)number);
        float limit = limits[number % COUNT_OF(limits)], unit = units[number % COUNT_OF(units)];
        box boxes[COUNT] = {{0, 0, INFINITY, 1}, {NAN, NAN, NAN, NAN}, {1e30f, 0, 1e31f, 1}};
        for (int i = 4; i < COUNT; i++) {
            float side = unit * exp2f(random_between(&r, -7, 0));
            boxes[i] =
                (box){unit * random_between(&r, -0.3f, 0.3f),
                      unit * random_between(&r, -0.3f, 0.3f), side * random_scale(&r, 3), side};
        }
        box_grid grid = fill_grid(boxes, COUNT);
        for (int i = 0; i < COUNT; i++) {
            bool given[COUNT] = {0};
            box_search search = box_search_start(&grid, boxes[i], limit);
            BOX_GRID_FOR (j, search, &grid) given[j] = true;
            for (int j = 0; j < COUNT; j++)
                if (!given[j] && box_iou_exceeds(boxes[i], boxes[j], limit))
                    test_fail("case %d: box %d does not find box %d", number, i, j);
        }
    }
}

TEST(a_search_looks_at_as_few_boxes_among_many)
{
    for (int side = 32; side <= 512; side *= 4) {
        int count = side * side, looks = 0;
        box *boxes = test_alloc((size_t)count, sizeof *boxes);
        float step = 1 / (float)side;
        for (int i = 0; i < count; i++) {
            int column = i % side, row = i / side;
            boxes[i] = (box){(float)column * step, (float)row * step, 1.5f * step, 1.5f * step};
        }
        box_grid grid = fill_grid(boxes, count);
        for (int i = 0; i < count; i += count / 64 + 1) {
            box_search search = box_search_start(&grid, boxes[i], 0.45f);
            BOX_GRID_FOR (j, search, &grid) looks++;
        }
        assert_in_range(looks / 64, 4, 80);
    }
}
