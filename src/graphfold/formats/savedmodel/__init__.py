"""SavedModels: TensorFlow graphs with signatures, a checkpoint and assets. TensorFlow itself is not needed.

Each signature is cut out with the variables that nothing assigns as constants, and optimized as a frozen graph is.
Writing joins them again, and puts large constants back into a checkpoint.
"""

from pathlib import Path

from graphfold.errors import ModelError
from graphfold.formats import sniffing
from graphfold.formats.document import Document, Request
from graphfold.formats.format import SAVED_MODEL
from graphfold.formats.savedmodel import folder
from graphfold.formats.savedmodel.document import SavedModelDocument


def load(path: Path, request: Request) -> Document:
    file = folder.graph_file(path)
    try:
        format = sniffing.format_of(file)
    except ModelError as error:
        raise ModelError(f"of its {file.name}, {error}") from error
    if format is not SAVED_MODEL:
        raise ModelError(f"its {file.name} is damaged or is no SavedModel's; if it is a frozen graph, give that file")
    return SavedModelDocument(file, request)
