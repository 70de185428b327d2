#include "section.h"

#include "graph/fragment.h"
#include "layers/layer.h"

planar planar_zeros(int n, int c, int h, int w)
{
    return (planar){n, c, h, w, test_alloc((size_t)n * c * h * w, sizeof(float))};
}

static void close_fragment(void *f)
{
    fragment_close(f);
}

static tensor add_input(fragment *f, planar p, dtype type)
{
    return p.values ? fragment_input(f, type, p.h, p.w, p.c, p.values) : (tensor){0};
}

static const layer_type *type_of(const cfg_section *section)
{
    for (const layer_type *const *type = layer_types; *type; type++)
        if (strcmp((*type)->name, section->name) == 0) return *type;
    test_fail("[%s] is not a layer", section->name);
}

static tensor build_section(graph *g, const char *text, const tensor inputs[SECTION_INPUTS])
{
    cfg_file cfg;
    const char *path = test_write("section.cfg", test_format("[net]\n[a]\n[b]\n[c]\n%s", text));
    assert_ok(cfg_read(&cfg, test_arena(), path, test_error()));
    assert_int_equal(cfg.count, SECTION_INPUTS + 2);

    tensor outputs[SECTION_INPUTS + 1] = {0}, out = {0};
    for (int i = 0; i < SECTION_INPUTS; i++)
        if (tensor_exists(inputs[i])) outputs[i] = graph_round(g, inputs[i]);
    layer_site at = {.cfg = &cfg.sections[SECTION_INPUTS + 1],
                     .index = SECTION_INPUTS,
                     .image = outputs[0],
                     .previous = outputs[0],
                     .net = cfg.sections,
                     .depth = 1,
                     .output_depth = &(int){1},
                     .settings = &(net_settings){0},
                     .outputs = outputs,
                     .sections = cfg.sections + 1,
                     .layer_count = SECTION_INPUTS + 1,
                     .names = (const char *const[SECTION_INPUTS + 1]){0},
                     .loop = &(layer_loop){.times = 1}};
    const layer_type *type = type_of(at.cfg);
    void *keys = test_alloc(1, type->keys_size);
    assert_ok(cfg_check_keys(at.cfg, type->keys, NULL, test_error()) &&
              cfg_parse(keys, test_arena(), at.cfg, type->keys, test_error()) &&
              type->build(&out, g, &at, keys) && !g->failed);
    assert_string_equal(test_warnings(), "");
    return out;
}

section_result section_run(const char *text, const planar inputs[SECTION_INPUTS],
                           planar output_gradient)
{
    fragment *f = test_alloc(1, sizeof *f);
    fragment_open(f, test_device(), test_type(), inputs[0].n, test_error());
    test_defer(close_fragment, f);

    /* The inputs, which become their gradients, and then the output. */
    tensor wanted[SECTION_INPUTS + 1], results[SECTION_INPUTS + 1];
    for (int i = 0; i < SECTION_INPUTS; i++)
        wanted[i] = add_input(f, inputs[i], i == 2 ? DTYPE_F32 : test_type());
    const tensor out = wanted[SECTION_INPUTS] = build_section(&f->graph, text, wanted);
    if (output_gradient.values) {
        assert_int_equal(planar_floats(output_gradient).count, tensor_pixels(out) * out.c);
        tensor dy = fragment_input(f, out.type, out.h, out.w, out.c, output_gradient.values);
        fragment_differentiate(f, (fragment_pull){&out, &dy, 1, wanted, SECTION_INPUTS});
    } else {
        memset(wanted, 0, SECTION_INPUTS * sizeof *wanted);
    }
    for (int i = 0; i <= SECTION_INPUTS; i++)
        if (tensor_exists(wanted[i])) results[i] = fragment_result(f, wanted[i]);
    assert_ok(fragment_load(f) && fragment_run(f));

    section_result result = {0};
    for (int i = 0; i <= SECTION_INPUTS; i++) {
        if (!tensor_exists(wanted[i])) continue;
        planar *to = i == SECTION_INPUTS ? &result.output : &result.gradients[i];
        *to = planar_zeros(wanted[i].n, wanted[i].c, wanted[i].h, wanted[i].w);
        assert_ok(fragment_read(f, to->values, results[i]));
    }
    return result;
}
