import warnings

# TensorFlow Probability checks versions with distutils as it is imported.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "distutils Version classes", DeprecationWarning)
    import tensorflow_probability as tfp

    tfp.distributions  # noqa: B018 (the package loads on first use)
