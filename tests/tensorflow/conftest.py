import warnings

# Each part of TensorFlow Probability checks versions with distutils when it is first used.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "distutils Version classes", DeprecationWarning)
    import tensorflow_probability as tfp

    for part in tfp.bijectors, tfp.distributions, tfp.layers:
        dir(part)
