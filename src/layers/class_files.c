/* The files about classes that a head may name: a tree, and a map of their numbers. */
#include "layers/head.h"

#include "base/text.h"

#include <string.h>

static bool open_named_file(text_reader *reader, graph *g, const layer_site *at, const char *key,
                            const char *path)
{
    return text_open(reader, g->memory, path, g->err) ||
           cfg_fail(g->err, at->cfg, key, "%s", g->err->message);
}

static bool read_class(int *number, const char *text, int first, int end)
{
    double value = 0;
    if (!text_to_number(text, &value) || value != floor(value) || value < first || value >= end)
        return false;
    *number = (int)value;
    return true;
}

/* Siblings are consecutive lines with the same parent. */
static bool read_node(tree_node *nodes, int index, const text_reader *reader, const char *line,
                      error *err)
{
    tree_node *node = &nodes[index];
    if (!read_class(&node->parent, line + strcspn(line, " \t"), -1, index))
        return error_set(err,
                         "%s:%d: \"%.60s\" is not a name and an earlier class\n"
                         "  fix: end the line with its parent's number, counted from 0, or with -1",
                         reader->path, reader->line, line);
    bool follows_sibling = index > 0 && node[-1].parent == node->parent;
    node->first_sibling = follows_sibling ? node[-1].first_sibling : index;
    nodes[node->first_sibling].siblings++;
    return true;
}

const tree_node *head_read_tree(graph *g, const layer_site *at, const char *path, int classes)
{
    text_reader reader;
    tree_node *nodes = graph_alloc(g, (size_t)classes, sizeof *nodes);
    if (!nodes || !open_named_file(&reader, g, at, "tree", path)) return NULL;
    int count = 0;
    for (const char *line; (line = text_next_line(&reader)); count++)
        if (count < classes && !read_node(nodes, count, &reader, line, g->err)) return NULL;
    if (count != classes) {
        cfg_fail(g->err, at->cfg, "tree",
                 "has %d classes, but %s has %d\n  fix: give the network a class for each line",
                 classes, path, count);
        return NULL;
    }
    for (int i = 0; i < classes; i++) nodes[i].siblings = nodes[nodes[i].first_sibling].siblings;
    return nodes;
}

bool head_read_map(cfg_ints *map, graph *g, const layer_site *at, const char *path, int classes)
{
    text_reader reader;
    if (!open_named_file(&reader, g, at, "map", path)) return false;
    for (const char *line; (line = text_next_line(&reader));) {
        int *number = ARENA_PUSH(g->memory, map->items, map->count, g->err);
        if (!number) return false;
        if (!read_class(number, line, 0, classes))
            return error_set(g->err,
                             "%s:%d: \"%.60s\" is not a class of the network\n"
                             "  fix: write a number from 0 to %d on each line",
                             path, reader.line, line, classes - 1);
    }
    return map->count > 0 ||
           cfg_fail(g->err, at->cfg, "map", "%s is empty\n  fix: delete the line", path);
}
