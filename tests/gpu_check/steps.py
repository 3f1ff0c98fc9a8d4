"""A step's allocations and frees, for timing an allocator alone."""

import random


def make_step(layers=48):
    """Gives slots and the bytes to allocate into each, where 0 bytes frees it.

    It is shaped like training: activations pile up, and then each gives way to a gradient.
    """
    sizes = random.Random(0)

    def any_size():
        return sizes.randint(1, 2 ** sizes.choice((10, 16, 22, 25, 25)))

    scratch = 2 * layers
    step = []
    for layer in range(layers):
        step += [(scratch, any_size()), (layer, any_size()), (scratch, 0)]
    for layer in reversed(range(layers)):
        step += [(scratch, any_size()), (layers + layer, any_size()), (scratch, 0), (layer, 0)]
    return step + [(layers + layer, 0) for layer in range(layers)]
