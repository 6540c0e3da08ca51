"""Files that a model names, such as its external data. A model from a stranger could name any file of its user's."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from graphfold.errors import ModelError


def companion(model: Path, name: str, subject: str) -> Path:
    """The ordinary file `name`, relative to the folder of the file `model`, which neither it nor a link may leave.

    `subject` begins the error, and ends with the name: "tensor 'w' has its data in 'w.bin'".
    """
    if any(kind(name).anchor or ".." in kind(name).parts for kind in (PurePosixPath, PureWindowsPath)):
        raise ModelError(f"{subject}, which is outside the model's folder")
    path = model.parent / name
    if not os.path.isfile(path):
        raise ModelError(f"{subject}, which is missing")
    real = path.resolve()
    if not real.is_relative_to(model.parent.resolve()) and not _share_a_cache(model.resolve(), real):
        raise ModelError(f"{subject}, which a link takes outside the model's folder, to {str(real)!r}")
    return path


def _share_a_cache(model: Path, other: Path) -> bool:
    """Hugging Face keeps all the files of a repository in one `blobs` folder, and a snapshot is links to them."""
    return model.parent == other.parent and model.parent.name == "blobs"
