"""Random image networks, from the layers that people deploy and in the spellings that their libraries write."""

import random

import numpy as np

from support.graphdef import build, floats, raw, tf


class Network:
    def __init__(self, seed):
        self.dice, self.rng = random.Random(seed), np.random.default_rng(seed)

    def one_of(self, *choices):
        return self.dice.choice(choices)

    def weights(self, *shape):
        constant = tf.constant((self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32))
        return self.one_of(constant, tf.identity(constant))

    def per_channel(self, x):
        return self.weights(x.shape[-1])

    def add(self, a, b):
        return self.one_of(raw.Add, raw.AddV2)(x=a, y=b)

    def conv(self, x, kernel=None, channels=None, stride=1, padding="SAME"):
        kernel, channels = kernel or self.one_of(1, 3), channels or self.one_of(4, 8)
        return tf.nn.conv2d(x, self.weights(kernel, kernel, x.shape[-1], channels), stride, padding)

    # Layers for a tensor of any rank

    def bias(self, x):
        return self.one_of(tf.nn.bias_add, tf.nn.bias_add, self.add)(x, self.per_channel(x))

    def activation(self, x):
        return self.one_of(
            tf.nn.relu,
            tf.nn.relu6,
            tf.sigmoid,
            tf.nn.elu,
            tf.nn.leaky_relu,
            lambda x: tf.maximum(0.1 * x, x),
            lambda x: x * tf.sigmoid(x),
            lambda x: x * (tf.nn.relu6(x + 3.0) / 6.0),
            lambda x: tf.nn.relu6(x + 3.0) * (1 / 6),
            lambda x: tf.clip_by_value(x, -0.5, 1.0),
            lambda x: tf.nn.relu(x) + -self.per_channel(x) * tf.nn.relu(-x),
            lambda x: x / (1.0 + tf.abs(x)),
        )(x)

    def scale(self, x):
        k = self.one_of(0.5, -1.0, 2.0, self.per_channel(x), np.full(x.shape[-1], 1.5, np.float32))
        return self.one_of(lambda: x * k, lambda: k * x, lambda: self.add(x * k, k), lambda: (x - k) / 2.0)()

    def norm(self, x):
        mean, offset, scale = (self.per_channel(x) for _ in range(3))
        variance = self.rng.uniform(0.5, 2, x.shape[-1]).astype(np.float32)
        if x.shape.rank == 4 and self.one_of(True, False):
            return tf.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]
        factor = tf.rsqrt(raw.Add(x=variance, y=1e-3)) * scale
        return raw.Add(x=x * factor, y=offset - mean * factor)

    def squared(self, x):
        difference = x - tf.tanh(x)
        return self.one_of(tf.square, lambda d: d * d)(difference)

    def halves(self, x):
        if x.shape[-1] % 2:
            return x
        half, whole = x.shape[-1] // 2, [slice(None)] * (x.shape.rank - 1)
        a, b = self.one_of(lambda: tf.split(x, 2, -1), lambda: (x[*whole, :half], x[*whole, half:]))()
        return self.one_of(lambda: a * tf.sigmoid(b), lambda: tf.concat([tf.tanh(b), tf.tanh(a)], -1))()

    # Layers for images

    def convolution(self, x):
        return self.one_of(self.bias, self.norm, tf.identity)(self.conv(x, stride=self.one_of(1, 1, 2)))

    def depthwise(self, x):
        return self.bias(tf.nn.depthwise_conv2d(x, self.weights(3, 3, x.shape[-1], 1), [1] * 4, "SAME"))

    def dilated(self, x):
        return self.one_of(self.bias, self.norm)(tf.nn.atrous_conv2d(x, self.weights(3, 3, x.shape[-1], 4), 2, "SAME"))

    def padded(self, x):
        x = tf.pad(x, [(0, 0), *[self.one_of((1, 1), (0, 2))] * 2, (0, 0)])
        return self.one_of(lambda: self.conv(x, 3, padding="VALID"), lambda: tf.nn.max_pool(x, 3, 2, "VALID"))()

    def pool(self, x):
        return self.one_of(tf.nn.max_pool, tf.nn.avg_pool)(x, 2, self.one_of(1, 2), "SAME")

    def residual(self, x):
        return self.add(self.convolution_like(x), self.one_of(tf.identity, self.convolution_like, self.scale)(x))

    def convolution_like(self, x):
        return self.one_of(self.bias, self.norm)(self.conv(x, channels=x.shape[-1]))

    def branches(self, x):
        activation = self.one_of(tf.nn.relu, tf.identity)
        return tf.concat([activation(self.bias(self.conv(x))) for _ in range(self.one_of(2, 3))], 3)

    def excite(self, x):
        pooled = self.one_of(
            lambda: tf.reduce_mean(x, [1, 2], keepdims=True),
            lambda: tf.reshape(tf.reduce_mean(x, [1, 2]), [-1, 1, 1, x.shape[-1]]),
            lambda: tf.reduce_mean(tf.reduce_mean(x, 1, keepdims=True), 2, keepdims=True),
        )()
        return x * tf.sigmoid(self.convolution_like(pooled))

    def upsample(self, x):
        size = [2 * x.shape[1], 2 * x.shape[2]]
        if self.one_of(True, False, False):
            shape = [self.one_of(x.shape[0] or tf.shape(x)[0], tf.shape(x)[0]), *size, 4]
            return self.bias(tf.nn.conv2d_transpose(x, self.weights(3, 3, 4, x.shape[-1]), shape, 2))
        return self.conv(self.one_of(raw.ResizeBilinear, raw.ResizeNearestNeighbor)(images=x, size=size))

    def crop(self, x):
        return x[:, 1:, :, :][:, :, :-1, :] if min(x.shape[1:3]) > 1 else x

    def turned(self, x):
        return tf.transpose(self.one_of(tf.nn.relu, tf.tanh)(tf.transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])

    # Heads

    def flat(self, x):
        width = x.shape[1:].num_elements()
        return self.one_of(
            lambda: tf.reshape(x, [-1, width]),
            lambda: tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [-1, width]),
            lambda: tf.reshape(tf.reshape(x, [-1, width // x.shape[3], x.shape[3]]), [-1, width]),
            lambda: tf.reduce_mean(x, [1, 2]),
            lambda: tf.squeeze(tf.reduce_max(x, [1, 2], keepdims=True), [1, 2]),
            lambda: tf.squeeze(self.conv(tf.nn.avg_pool(x, x.shape.as_list()[1:3], 1, "VALID"), 1), [1, 2]),
        )()

    def dense(self, x):
        return self.one_of(self.bias, self.norm, tf.identity)(x @ self.weights(x.shape[-1], 6))

    def whole(self, x):
        anywhere = [self.activation, self.activation, self.scale, self.norm, self.bias, self.squared, self.halves]
        spatial = [self.convolution, self.depthwise, self.dilated, self.padded, self.pool, self.residual]
        spatial += [self.branches, self.excite, self.upsample, self.crop, self.turned]
        x = self.convolution(self.one_of(tf.identity, self.scale)(x))
        for _ in range(self.dice.randint(1, 4)):
            x = self.one_of(*anywhere, *spatial)(x)
        if self.one_of(True, False):
            x = self.flat(x)
            for _ in range(self.dice.randint(0, 3)):
                x = self.one_of(*anywhere, self.dense, self.dense, self.dense, tf.nn.softmax)(x)
        return x


def network(seed):
    maker = Network(seed)
    batch = maker.one_of(1, 2, None)
    return build(lambda x=floats(batch, 8, 6, 3): maker.whole(x))
