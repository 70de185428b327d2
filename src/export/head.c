/* A detection head, as in math/yolo.h: its outputs, and the boxes and scores that they mean. */
#include "export/exporter.h"

#include "graph/detect_views.h"

/* A head's outputs, each as [batch][cells][anchors][entries]. */
typedef struct {
    onnx_value xy, wh, objectness, classes;
    onnx_value uncertainties; /* of a Gaussian head */
} head_parts;

enum { ENTRY_AXIS = 3 };

static onnx_value probability(onnx *m, onnx_value x, const yolo_settings *s)
{
    return s->new_coords ? x : NODE(m, "Sigmoid", x);
}

static onnx_value box_entries(onnx *m, onnx_value slots, int first, int count, int step)
{
    return NODE(m, "Slice", slots, onnx_list(m, INTS(first)),
                onnx_list(m, INTS(first + count * step)), onnx_list(m, INTS(ENTRY_AXIS)),
                onnx_list(m, INTS(step)));
}

static head_parts activate(onnx *m, onnx_value slots, const yolo_settings *s)
{
    int step = yolo_box_step(s), objectness = yolo_objectness_entry(s);
    head_parts p = {
        .xy = box_entries(m, slots, 0, 2, step),
        .wh = box_entries(m, slots, 2 * step, 2, step),
        .objectness = probability(m, box_entries(m, slots, objectness, 1, 1), s),
        .classes = onnx_slice(m, slots, ENTRY_AXIS, objectness + 1, yolo_entries(s)),
    };
    if (s->softmax) p.classes = NODE(m, "Softmax", p.classes);
    if (s->kind == HEAD_REGION) return p;
    p.xy = onnx_affine(m, probability(m, p.xy, s), s->scale_x_y, (1 - s->scale_x_y) / 2);
    p.classes = probability(m, p.classes, s);
    if (s->kind == HEAD_GAUSSIAN)
        p.uncertainties = NODE(m, "Sigmoid", box_entries(m, slots, 1, 4, step));
    return p;
}

static onnx_value decode_centres(onnx *m, onnx_value xy, const yolo_head *head)
{
    float *sides = onnx_alloc(m, 2, sizeof *sides);
    if (!sides) return 0;
    sides[0] = (float)head->columns;
    sides[1] = (float)head->rows;
    if (head->is.kind == HEAD_REGION) xy = NODE(m, "Sigmoid", xy);
    xy = NODE(m, "Add", xy, onnx_cell_positions(m, head->rows, head->columns));
    return NODE(m, "Div", xy, onnx_floats(m, sides, INTS(2)));
}

static onnx_value decode_sizes(onnx *m, onnx_value wh, const yolo_head *head)
{
    const yolo_settings *s = &head->is;
    float *anchors = onnx_alloc(m, (size_t)s->anchors, 2 * sizeof *anchors), *next = anchors;
    for (int a = 0; anchors && a < s->anchors; a++) {
        *next++ = head->anchors[a].w * (s->new_coords ? 4 : 1);
        *next++ = head->anchors[a].h * (s->new_coords ? 4 : 1);
    }
    if (!s->plain_sizes) wh = s->new_coords ? NODE(m, "Mul", wh, wh) : NODE(m, "Exp", wh);
    wh = NODE(m, "Mul", wh, onnx_floats(m, anchors, INTS(s->anchors, 2)));
    return NODE(m, "Clip", wh, onnx_scalar(m, 0), onnx_scalar(m, YOLO_LARGEST_SIZE));
}

static void decode(exporter *e, head_parts p, const yolo_head *head)
{
    onnx *m = e->model;
    onnx_value xy = decode_centres(m, p.xy, head), wh = decode_sizes(m, p.wh, head);
    if (head->is.corner != 0) xy = NODE(m, "Sub", xy, onnx_affine(m, wh, head->is.corner, 0));
    onnx_value confidence = p.objectness;
    if (p.uncertainties) {
        onnx_value doubt = onnx_sum_along(m, p.uncertainties, ENTRY_AXIS, true);
        confidence = NODE(m, "Mul", confidence, onnx_affine(m, doubt, -0.25f, 1));
    }
    int slots = head->rows * head->columns * head->is.anchors;
    onnx_value boxes = onnx_concat(m, (onnx_value[]){xy, wh}, 2, ENTRY_AXIS);
    onnx_value scores = NODE(m, "Mul", p.classes, confidence);
    e->boxes[e->heads] = onnx_reshape(m, boxes, INTS(0, slots, 4));
    e->scores[e->heads++] = onnx_reshape(m, scores, INTS(0, slots, head->is.classes));
    e->slots += slots;
}

/* The layer's own output, which stays in the model only if it is asked for. */
static onnx_value rejoin(onnx *m, head_parts p, tensor out)
{
    onnx_value bounds = onnx_concat(m, (onnx_value[]){p.xy, p.wh}, 2, ENTRY_AXIS);
    if (p.uncertainties) {
        onnx_value pairs[] = {onnx_reshape(m, bounds, INTS(0, 0, 0, 4, 1)),
                              onnx_reshape(m, p.uncertainties, INTS(0, 0, 0, 4, 1))};
        bounds = onnx_reshape(m, onnx_concat(m, pairs, 2, ENTRY_AXIS + 1), INTS(0, 0, 0, 8));
    }
    onnx_value x = onnx_concat(m, (onnx_value[]){bounds, p.objectness, p.classes}, 3, ENTRY_AXIS);
    return onnx_transpose(m, onnx_reshape(m, x, INTS(0, out.h, out.w, out.c)), INTS(0, 3, 1, 2));
}

onnx_value export_head(exporter *e, const op *o)
{
    onnx *m = e->model;
    op bound = graph_bind_op(e->graph, o, e->homes, 0);
    yolo_head head = op_head(&bound);
    onnx_value slots = onnx_transpose(m, export_read(e, o->in), INTS(0, 2, 3, 1));
    slots =
        onnx_reshape(m, slots, INTS(0, o->in.h * o->in.w, head.is.anchors, yolo_entries(&head.is)));
    head_parts parts = activate(m, slots, &head.is);
    decode(e, parts, &head);
    return rejoin(m, parts, o->out);
}
