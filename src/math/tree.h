/* A hierarchy of classes. A class has a share among its siblings, and its probability is the
 * product of the shares on the path to it. */
#pragma once

#include "math/scalar.h"
#include "math/warp.h"

typedef struct {
    int parent; /* an earlier class, or -1 for none */
    int first_sibling, siblings;
} tree_node;

/* A warp turns logits into shares, in place. Each family is one lane's work. */
MATH_FN void tree_share_out(const tree_node *nodes, float *values, int classes)
{
    WARP_FOR (first, classes) {
        if (nodes[first].first_sibling != first) continue;
        int end = first + nodes[first].siblings;
        float most = -INFINITY, total = 0.0f;
        for (int c = first; c < end; c++) most = MAX(most, values[c]);
        for (int c = first; c < end; c++) total += values[c] = fast_exp(values[c] - most);
        for (int c = first; c < end; c++) values[c] /= total;
    }
}

/* It stops multiplying once the product is down to `enough`. */
MATH_FN float tree_probability(const tree_node *nodes, const float *shares, int c, float enough)
{
    float product = 1.0f;
    for (; c >= 0 && product > enough; c = nodes[c].parent) product *= shares[c];
    return product;
}

/* The most specific class that is likelier than not, or -1. */
MATH_FN int tree_best_guess(const tree_node *nodes, const float *shares, int classes)
{
    int last = -1;
    WARP_FOR (c, classes) last = tree_probability(nodes, shares, c, 0.5f) > 0.5f ? c : last;
    return (int)warp_max((float)last);
}
