"""What dmsql raises. Every message names the cause and what would work."""


class Error(Exception):
    """The base of every error that dmsql raises."""


class InvalidArgument(Error, ValueError):
    """An argument is out of range, of the wrong type, or at odds with another."""


class UnknownColumn(Error, LookupError):
    """A named column is not in the table."""


class InvalidData(Error, ValueError):
    """The rows cannot be used as they are."""


class MissingValues(InvalidData):
    """The rows have gaps, and the call was not told how to meet them."""


class ContinuousTarget(InvalidData):
    """A classifier was asked to predict amounts."""


class InvalidModel(Error, ValueError):
    """A stored model is damaged, of another kind, or of a newer format."""


class TooLarge(Error):
    """The job is past a stated limit."""


class EngineError(Error):
    """The database or the file system refused."""
