"""The warning for input that is valid, but was probably meant otherwise."""


class InputWarning(UserWarning):
    """The input is valid, but was probably meant otherwise. The warning changes no result."""


InputWarning.__module__ = "streamf1"
