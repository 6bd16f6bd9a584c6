"""Keras models, exported through tf2onnx, with their outputs and gradients at two input sizes."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers


def mobilenet(x):
    x = layers.Conv2D(8, 3, 2, "same")(x)
    for stride, activation in [(1, "relu6"), (2, "hard_swish")]:
        y = layers.Activation(activation)(layers.BatchNormalization()(layers.Conv2D(24, 1, use_bias=False)(x)))
        y = layers.ReLU(6)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, stride, "same")(y)))
        gate = layers.Conv2D(24, 1, activation="hard_sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
        y = layers.Conv2D(8, 1)(layers.Multiply()([y, gate]))
        x = layers.Add()([x, y]) if stride == 1 else y
    return layers.Dense(5)(layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x)))


def unet(x):
    top = layers.Conv2D(8, 3, padding="same", activation="relu")(x)
    middle = layers.SeparableConv2D(8, 3, padding="same", activation="elu")(layers.MaxPooling2D()(top))
    bottom = layers.Conv2D(8, 3, 2, "same", activation="swish")(middle)
    y = layers.Concatenate()([middle, layers.Conv2DTranspose(4, 3, 2, "same")(bottom)])
    parts = [top, layers.UpSampling2D(interpolation="bilinear")(y), layers.UpSampling2D(4)(bottom)]
    return layers.Conv2D(1, 1)(layers.Concatenate()(parts))


def transformer(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    return layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x)))


def recurrent(x):
    x = layers.Bidirectional(layers.LSTM(6, return_sequences=True))(x)
    x = layers.Bidirectional(layers.GRU(5, return_sequences=True))(x)
    return layers.Dense(3)(layers.Bidirectional(layers.SimpleRNN(4))(x))


def same(x):
    x = layers.Conv2D(4, (4, 3), (2, 3), "same", activation="tanh")(x)
    x = layers.MaxPooling2D(3, 2, "same")(layers.Conv2D(4, 2, padding="same", dilation_rate=2)(x))
    return layers.Conv2DTranspose(2, 3, 2, "same")(layers.AveragePooling2D(3, 2, "same")(x))


IMAGES = [(2, 24, 32, 3), (3, 36, 20, 3)]
SEQUENCES = [(2, 7, 16), (3, 12, 16)]
MODELS: dict[str, tuple] = {
    "mobilenet": (mobilenet, [(2, 24, 32, 3), (3, 17, 21, 3)]),
    "unet": (unet, IMAGES),
    "transformer": (transformer, SEQUENCES),
    "recurrent": (recurrent, SEQUENCES),
    "same": (same, [(2, 24, 32, 3), (3, 17, 22, 3)]),
}


def write_cases(name: str, folder: Path) -> list[tuple[Path, Path]]:
    """Returns each model's file with a file of what Keras computes."""
    make, shapes = MODELS[name]
    keras.utils.set_random_seed(1)
    open_shape = [None] * (len(shapes[0]) - 1) + [shapes[0][-1]]
    source = keras.Input(open_shape[1:])
    model = keras.Model(source, make(source))
    random = np.random.default_rng(1)
    model.set_weights([value + 0.1 * random.random(value.shape) for value in model.get_weights()])
    path = folder / f"{name}-keras.onnx"
    signature = [tf.TensorSpec(open_shape, name="x")]
    tf2onnx.convert.from_function(tf.function(lambda x: model(x)), signature, opset=17, output_path=str(path))
    cases = []
    for i, shape in enumerate(shapes):
        x = tf.Variable(tf.random.normal(shape))
        with tf.GradientTape() as tape:
            y = model(x)
        dy = tf.random.normal(y.shape)
        dx, *gradients = tape.gradient(y, [x, *model.trainable_weights], dy)
        arrays = {"input/0": x, "output": y, "dy": dy, "dx": dx}
        for j, (weight, gradient) in enumerate(zip(model.trainable_weights, gradients)):
            arrays |= {f"weight/{j}": weight, f"gradient/{j}": gradient}
        cases.append((path, folder / f"{name}-keras-{i}.npz"))
        np.savez(cases[-1][1], **{key: value.numpy() for key, value in arrays.items()})
    return cases
