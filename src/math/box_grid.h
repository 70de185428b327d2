/* Finds the boxes that may overlap a given one, without looking at the rest.
 *
 * A box belongs to the level whose square cells are the least power of two that exceeds its longer
 * side, and there to the cell of its centre. Cells are hashed to chains. A search therefore visits
 * a few cells on each of the levels whose boxes are of a size to matter. */
#pragma once

#include "math/box.h"

/* Boxes are numbered in the order of adding, and the caller keeps them. */
typedef struct {
    int *heads; /* of each chain: its latest box, plus 1. They start as 0 */
    int *links; /* of each box: the one before it in its chain, plus 1 */
    int chains; /* a power of two */
    int count;
    int lowest, highest; /* of the levels in use */
} box_grid;

enum { GRID_LOWEST = -16, GRID_HIGHEST = 100 };

/* For this many boxes. It is no more than `count`, or else 1. */
MATH_FN int box_grid_chains(int count)
{
    int chains = 1;
    while (chains <= count / 2) chains *= 2;
    return chains;
}

MATH_FN box_grid box_grid_start(int *heads, int *links, int chains)
{
    box_grid grid = {heads, links, chains, 0, GRID_HIGHEST, GRID_LOWEST};
    return grid;
}

MATH_FN int grid_level(float side)
{
    int level = (int)(float_to_bits(side) >> 23 & 0xFF) - 126;
    return MIN(MAX(level, (int)GRID_LOWEST), (int)GRID_HIGHEST);
}

MATH_FN int grid_box_level(box b)
{
    return grid_level(MAX(b.w, b.h));
}

MATH_FN float grid_in_cells(float length, int level)
{
    return length * float_from_bits((uint32_t)(127 - level) << 23);
}

/* `shift` is in cells. Far positions, and NaN, share the outermost cells. */
MATH_FN int grid_cell(float position, float shift, int level)
{
    const float farthest = 1 << 22;
    float cell = grid_in_cells(position, level) + shift;
    return (int)(cell > -farthest ? MIN(cell, farthest) : -farthest) - (cell < 0);
}

MATH_FN int *grid_head(const box_grid *grid, int level, int column, int row)
{
    uint32_t hash = (uint32_t)level * 0x9E3779B1U + (uint32_t)row * 0x85EBCA6BU + (uint32_t)column;
    return &grid->heads[hash & (uint32_t)(grid->chains - 1)];
}

MATH_FN int *grid_box_head(const box_grid *grid, box b)
{
    int level = grid_box_level(b);
    return grid_head(grid, level, grid_cell(b.x, 0, level), grid_cell(b.y, 0, level));
}

MATH_FN void box_grid_add(box_grid *grid, box b)
{
    int *head = grid_box_head(grid, b), level = grid_box_level(b);
    grid->links[grid->count++] = *head;
    *head = grid->count;
    grid->lowest = MIN(grid->lowest, level);
    grid->highest = MAX(grid->highest, level);
}

typedef struct {
    box near;
    int level, last_level;
    int left, right, bottom, column, row; /* of the cells on this level */
    int next;                             /* a box, plus 1 */
    bool scans;                           /* all boxes, as they are fewer than the cells */
} box_search;

MATH_FN void grid_enter_level(box_search *s, int level)
{
    const float reach = 0.51f; /* a box is within half a cell of its centre */
    box b = s->near;
    s->level = level;
    s->column = s->left = grid_cell(b.x - b.w / 2, -reach, level);
    s->right = grid_cell(b.x + b.w / 2, reach, level);
    s->row = grid_cell(b.y - b.h / 2, -reach, level);
    s->bottom = grid_cell(b.y + b.h / 2, reach, level);
}

/* For the boxes whose IoU with `b` may exceed `limit`. Neither of two such boxes has a side shorter
 * than `limit` times the other's. */
MATH_FN box_search box_search_start(const box_grid *grid, box b, float limit)
{
    float side = MAX(b.w, b.h), ratio = 0.99f * limit;
    int first = ratio > 0 ? grid_level(side * ratio) : (int)GRID_LOWEST;
    int last = ratio > 0 ? grid_level(side / ratio) : (int)GRID_HIGHEST;
    box_search s = {b, 0, MIN(last, grid->highest), 0, 0, 0, 0, 0, 0, false};
    grid_enter_level(&s, MAX(first, grid->lowest));
    float cells = (grid_in_cells(b.w, s.level) + 2) * (grid_in_cells(b.h, s.level) + 2);
    s.scans = s.level <= s.last_level && !(cells <= (float)grid->count);
    if (s.scans) s.next = grid->count;
    return s;
}

/* The number of a box, or -1 after the last. It gives others too, and may give one twice. */
MATH_FN int box_search_next(box_search *s, const box_grid *grid)
{
    if (s->scans) return --s->next;
    while (!s->next) {
        if (s->level > s->last_level) return -1;
        s->next = *grid_head(grid, s->level, s->column, s->row);
        if (s->column++ < s->right) continue;
        s->column = s->left;
        if (s->row++ >= s->bottom) grid_enter_level(s, s->level + 1);
    }
    int found = s->next - 1;
    s->next = grid->links[found];
    return found;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `i` */
#define BOX_GRID_FOR(i, search, grid) for (int i; (i = box_search_next(&(search), grid)) >= 0;)
