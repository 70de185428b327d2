/* The functions of math/activation.h, in ONNX's operators. */
#include "export/exporter.h"

static onnx_value clip(onnx *m, onnx_value x, float low, float high)
{
    return NODE(m, "Clip", x, onnx_scalar(m, low), onnx_scalar(m, high));
}

static onnx_value leaky(onnx *m, onnx_value x, float slope)
{
    return onnx_set_float(m, NODE(m, "LeakyRelu", x), "alpha", slope);
}

/* x / (1 + 2 / n) with n = e^x (e^x + 2), which stays right when n is 0 or infinite. ONNX Runtime's
 * Softplus, and with it its Mish, takes several times as long. */
static onnx_value mish(onnx *m, onnx_value x)
{
    onnx_value e = NODE(m, "Exp", x), n = NODE(m, "Mul", e, onnx_affine(m, e, 1, 2));
    return NODE(m, "Div", x, onnx_affine(m, NODE(m, "Div", onnx_scalar(m, 2), n), 1, 1));
}

static onnx_value gelu(onnx *m, onnx_value x)
{
    onnx_value factor = onnx_affine(m, NODE(m, "Mul", x, x), 0.071354f, 1.59577f);
    return NODE(m, "Mul", x, NODE(m, "Sigmoid", NODE(m, "Mul", x, factor)));
}

static onnx_value stair(onnx *m, onnx_value x)
{
    onnx_value steps = NODE(m, "Floor", onnx_affine(m, x, 0.5f, 0));
    return NODE(m, "Add", steps, clip(m, NODE(m, "Sub", x, onnx_affine(m, steps, 2, 1)), 0, 1));
}

/* There is no default, so that the compiler asks for a new activation's case. */
onnx_value export_activation(onnx *m, onnx_value x, activation kind)
{
    switch (kind) {
    case ACTIVATION_LEAKY:
    case ACTIVATION_REVLEAKY: return leaky(m, x, 0.1f);
    case ACTIVATION_RELIE: return leaky(m, x, 0.01f);
    case ACTIVATION_RAMP: return onnx_affine(m, leaky(m, x, 1 / 11.0f), 1.1f, 0);
    case ACTIVATION_MISH: return mish(m, x);
    case ACTIVATION_SWISH: return NODE(m, "Mul", x, NODE(m, "Sigmoid", x));
    case ACTIVATION_LOGISTIC: return NODE(m, "Sigmoid", x);
    case ACTIVATION_LOGGY: return onnx_affine(m, NODE(m, "Sigmoid", x), 2, -1);
    case ACTIVATION_RELU: return NODE(m, "Relu", x);
    case ACTIVATION_RELU6: return clip(m, x, 0, 6);
    case ACTIVATION_TANH: return NODE(m, "Tanh", x);
    case ACTIVATION_HARD_MISH: return NODE(m, "Mul", x, clip(m, onnx_affine(m, x, 0.5f, 1), 0, 1));
    case ACTIVATION_ELU: return NODE(m, "Elu", x);
    case ACTIVATION_SELU:
        return onnx_set_float(m, onnx_set_float(m, NODE(m, "Selu", x), "alpha", 1.6732f), "gamma",
                              1.0507f);
    case ACTIVATION_GELU: return gelu(m, x);
    case ACTIVATION_HARDTAN: return clip(m, x, -1, 1);
    case ACTIVATION_LHTAN:
        return NODE(m, "Add", onnx_affine(m, x, 0.001f, 0),
                    onnx_affine(m, clip(m, x, 0, 1), 0.999f, 0));
    case ACTIVATION_PLSE:
        return NODE(m, "Add", onnx_affine(m, x, 0.01f, 0.5f),
                    onnx_affine(m, clip(m, x, -4, 4), 0.115f, 0));
    case ACTIVATION_STAIR: return stair(m, x);
    case ACTIVATION_LINEAR:
    case ACTIVATION_COUNT: break;
    }
    return x;
}
