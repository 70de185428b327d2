#include "export/onnx.h"

#include "darknet.h"

#include <limits.h>
#include <onnx.pb-c.h>
#include <string.h>

/* The first opset with GridSample, and the version of the format that came with it. */
enum { OPSET = 16, IR_VERSION = 8 };

typedef struct {
    char *name;
    Onnx__NodeProto *node;
    Onnx__TensorProto *constant;
    onnx_value *operands;
    bool needed;
} value_record;

struct onnx {
    arena *memory;
    error *err;
    bool failed;
    int layer;
    value_record *values;
    int value_count;
    Onnx__GraphProto graph;
    Onnx__ModelProto model;
};

void *onnx_alloc(onnx *m, size_t count, size_t size)
{
    void *memory = m->failed ? NULL : arena_alloc(m->memory, count, size, m->err);
    if (!memory) m->failed = true;
    return memory;
}

static void *keep(onnx *m, const void *data, size_t size)
{
    void *copy = onnx_alloc(m, size, 1);
    return copy ? memcpy(copy, data, size) : NULL;
}

#define KEEP(m, message) keep(m, &(message), sizeof(message))

static char *keep_text(onnx *m, const char *text)
{
    return keep(m, text, strlen(text) + 1);
}

static int64_t *keep_ints(onnx *m, int_list list)
{
    return keep(m, list.items, (size_t)list.count * sizeof *list.items);
}

/* To a repeated field of messages, which is an array of pointers. */
static void append(onnx *m, void *field, size_t *count, void *message)
{
    if (m->failed || !arena_grow(m->memory, field, *count, sizeof message, m->err)) {
        m->failed = true;
        return;
    }
    void **messages = NULL;
    memcpy((void *)&messages, field, sizeof messages);
    messages[(*count)++] = message;
}

/* Returns the value's number. Without a name, it is called after its layer and its `kind`. */
static onnx_value add_value(onnx *m, value_record value, const char *kind)
{
    if (!value.name && !m->failed)
        value.name = arena_format(m->memory, m->err, "l%d_%s_%d", m->layer, kind, m->value_count);
    value_record *added =
        value.name && !m->failed ? ARENA_PUSH(m->memory, m->values, m->value_count, m->err) : NULL;
    if (added)
        *added = value;
    else
        m->failed = true;
    return added ? m->value_count - 1 : 0;
}

onnx *onnx_open(arena *a, error *err)
{
    onnx *m = ARENA_NEW(a, onnx, 1, err);
    if (!m) return NULL;
    *m = (onnx){a, err, .graph = ONNX__GRAPH_PROTO__INIT, .model = ONNX__MODEL_PROTO__INIT};
    m->graph.name = m->model.producer_name = "darknet";
    m->model.producer_version = DARKNET_VERSION;
    m->model.has_ir_version = true;
    m->model.ir_version = IR_VERSION;
    m->model.graph = &m->graph;
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    opset.domain = "";
    opset.has_version = true;
    opset.version = OPSET;
    append(m, (void *)&m->model.opset_import, &m->model.n_opset_import, KEEP(m, opset));
    add_value(m, (value_record){.name = ""}, NULL);
    return m->failed ? NULL : m;
}

void onnx_set_layer(onnx *m, int layer)
{
    m->layer = layer;
}

static Onnx__ValueInfoProto *describe_port(onnx *m, const char *name, int_list shape)
{
    Onnx__TensorShapeProto sides = ONNX__TENSOR_SHAPE_PROTO__INIT;
    for (int i = 0; i < shape.count; i++) {
        Onnx__TensorShapeProto__Dimension side = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
        if (shape.items[i] == ONNX_BATCH) {
            side.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            side.dim_param = "batch";
        } else {
            side.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            side.dim_value = shape.items[i];
        }
        append(m, (void *)&sides.dim, &sides.n_dim, KEEP(m, side));
    }
    Onnx__TypeProto__Tensor floats = ONNX__TYPE_PROTO__TENSOR__INIT;
    floats.has_elem_type = true;
    floats.elem_type = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT;
    floats.shape = KEEP(m, sides);
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type.tensor_type = KEEP(m, floats);
    Onnx__ValueInfoProto port = ONNX__VALUE_INFO_PROTO__INIT;
    port.name = keep_text(m, name);
    port.type = KEEP(m, type);
    return KEEP(m, port);
}

onnx_value onnx_input(onnx *m, const char *name, int_list shape)
{
    append(m, (void *)&m->graph.input, &m->graph.n_input, describe_port(m, name, shape));
    return add_value(m, (value_record){.name = keep_text(m, name)}, NULL);
}

void onnx_output(onnx *m, const char *name, onnx_value value, int_list shape)
{
    if (!m->values[value].node || m->values[value].needed) value = NODE(m, "Identity", value);
    append(m, (void *)&m->graph.output, &m->graph.n_output, describe_port(m, name, shape));
    m->values[value].name = keep_text(m, name);
    m->values[value].needed = true;
}

void onnx_describe(onnx *m, const char *key, const char *text)
{
    Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    entry.key = keep_text(m, key);
    entry.value = keep_text(m, text);
    append(m, (void *)&m->model.metadata_props, &m->model.n_metadata_props, KEEP(m, entry));
}

static onnx_value add_constant(onnx *m, int type, void *data, size_t bytes, int_list shape)
{
    for (int i = 0; i < shape.count; i++) bytes *= (size_t)shape.items[i];
    Onnx__TensorProto constant = ONNX__TENSOR_PROTO__INIT;
    constant.has_data_type = constant.has_raw_data = true;
    constant.data_type = type;
    constant.raw_data = (ProtobufCBinaryData){bytes, data};
    constant.n_dims = (size_t)shape.count;
    constant.dims = shape.count ? keep_ints(m, shape) : NULL;
    return add_value(m, (value_record){.constant = KEEP(m, constant)}, "constant");
}

onnx_value onnx_floats(onnx *m, float *values, int_list shape)
{
    return add_constant(m, ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT, values, sizeof *values, shape);
}

onnx_value onnx_indices(onnx *m, int32_t *values, int_list shape)
{
    return add_constant(m, ONNX__TENSOR_PROTO__DATA_TYPE__INT32, values, sizeof *values, shape);
}

onnx_value onnx_scalar(onnx *m, float value)
{
    return onnx_floats(m, KEEP(m, value), (int_list){0});
}

onnx_value onnx_list(onnx *m, int_list values)
{
    return add_constant(m, ONNX__TENSOR_PROTO__DATA_TYPE__INT64, keep_ints(m, values),
                        sizeof *values.items, INTS(values.count));
}

onnx_value onnx_node(onnx *m, const char *type, const onnx_value *operands, int count)
{
    Onnx__NodeProto node = ONNX__NODE_PROTO__INIT;
    node.op_type = keep_text(m, type);
    node.n_input = (size_t)count;
    node.input = onnx_alloc(m, node.n_input, sizeof *node.input);
    value_record value = {.node = KEEP(m, node),
                          .operands = keep(m, operands, node.n_input * sizeof *operands)};
    return add_value(m, value, type);
}

static Onnx__AttributeProto new_attribute(Onnx__AttributeProto__AttributeType type)
{
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.has_type = true;
    attribute.type = type;
    return attribute;
}

static onnx_value attach(onnx *m, onnx_value value, const char *name, Onnx__AttributeProto *a)
{
    Onnx__NodeProto *node = m->values[value].node;
    a->name = keep_text(m, name);
    if (node) append(m, (void *)&node->attribute, &node->n_attribute, KEEP(m, *a));
    return value;
}

onnx_value onnx_set_int(onnx *m, onnx_value node, const char *name, int64_t value)
{
    Onnx__AttributeProto a = new_attribute(ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);
    a.has_i = true;
    a.i = value;
    return attach(m, node, name, &a);
}

onnx_value onnx_set_ints(onnx *m, onnx_value node, const char *name, int_list values)
{
    Onnx__AttributeProto a = new_attribute(ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
    a.n_ints = (size_t)values.count;
    a.ints = keep_ints(m, values);
    return attach(m, node, name, &a);
}

onnx_value onnx_set_float(onnx *m, onnx_value node, const char *name, float value)
{
    Onnx__AttributeProto a = new_attribute(ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT);
    a.has_f = true;
    a.f = value;
    return attach(m, node, name, &a);
}

onnx_value onnx_set_text(onnx *m, onnx_value node, const char *name, const char *text)
{
    Onnx__AttributeProto a = new_attribute(ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING);
    a.has_s = true;
    a.s = (ProtobufCBinaryData){strlen(text), (uint8_t *)keep_text(m, text)};
    return attach(m, node, name, &a);
}

/* Outputs rename their values, so the names are only final now. */
static void list_needed_values(onnx *m)
{
    for (value_record *v = &m->values[m->value_count - 1]; v > m->values; v--)
        for (size_t i = 0; v->needed && v->node && i < v->node->n_input; i++) {
            m->values[v->operands[i]].needed = true;
            v->node->input[i] = m->values[v->operands[i]].name;
        }
    for (value_record *v = m->values; v < m->values + m->value_count; v++) {
        if (v->needed && v->node) {
            v->node->name = v->name;
            v->node->output = &v->name;
            v->node->n_output = 1;
            append(m, (void *)&m->graph.node, &m->graph.n_node, v->node);
        } else if (v->needed && v->constant) {
            v->constant->name = v->name;
            append(m, (void *)&m->graph.initializer, &m->graph.n_initializer, v->constant);
        }
    }
}

bool onnx_check_size(size_t bytes, const char *path, error *err)
{
    return bytes <= INT_MAX || error_set(err,
                                         "%s: would take %zu MiB, and an ONNX file ends at 2 GiB\n"
                                         "  fix: export a smaller network",
                                         path, bytes >> 20);
}

void *onnx_serialize(onnx *m, const char *path, size_t *size)
{
    if (!m->failed) list_needed_values(m);
    if (m->failed) return NULL;
    *size = onnx__model_proto__get_packed_size(&m->model);
    if (!onnx_check_size(*size, path, m->err)) return NULL;
    uint8_t *bytes = onnx_alloc(m, *size, 1);
    if (bytes) onnx__model_proto__pack(&m->model, bytes);
    return bytes;
}
