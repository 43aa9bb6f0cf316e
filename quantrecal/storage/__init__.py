"""Save a fitted recalibrator or a recalibrated model to one file, with no pickle."""

import os
from contextlib import nullcontext
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

from sklearn.utils.validation import check_is_fitted

from quantrecal.checks import Array
from quantrecal.models.joint_model import JointModel
from quantrecal.models.recalibrated import RecalibratedModel
from quantrecal.recalibration.base import Recalibrator
from quantrecal.storage import archive, joint, models, values

_DAMAGE = (BadZipFile, EOFError, LookupError, RuntimeError, TokenError, TypeError, ValueError)


def save(obj: Recalibrator | RecalibratedModel | JointModel, file: archive.File) -> None:
    """Write `obj` to a path or a binary stream. A path is replaced whole or not at all.

    A `RecalibratedModel` is saved without the user's model, which `load` takes back.
    """
    content: Any = obj
    if isinstance(obj, RecalibratedModel):
        content = models.describe(obj)
    elif isinstance(obj, JointModel):
        content = joint.describe(obj)
    elif isinstance(obj, Recalibrator):
        check_is_fitted(obj)
    else:
        raise TypeError(
            f"obj must be a recalibrator or a RecalibratedModel, but it is a {type(obj).__name__}. "
            "Anything that holds your own model, as a RecalibratedRegressor does, needs pickle or "
            "joblib."
        )
    arrays: list[Array] = []
    archive.write(file, values.encode(content, arrays), arrays)


def load(file: archive.File, model: Any = None, **functions: Any) -> Any:
    """Read what `save` wrote. No code in the file is run.

    A `RecalibratedModel` needs its `model` back, and any argument of `recalibrate` that a file
    cannot hold, such as a function given as `features`. A different model is refused. A column of
    predictions is the one model that the file holds.
    """
    with open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file) as stream:
        name = getattr(stream, "name", "the stream")
        try:
            content = values.decode(*archive.read(stream))
        except _DAMAGE as error:
            raise ValueError(f"Cannot load {name} as a quantrecal file: {error}.") from error
    if not isinstance(content, Recalibrator):
        restore = joint.restore if "responses" in content else models.restore
        return restore(content, name, model, functions)
    if model is not None or functions:
        raise TypeError(f"{name} holds a recalibrator alone, so load takes no model with it.")
    return content
