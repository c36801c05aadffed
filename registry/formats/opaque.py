"""Models in a format that only their backend opens, such as torch's."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from registry.errors import InputError
from registry.formats.model_format import ModelFile
from registry.support.files import open_regular, refuse_pointer
from registry.worker.model import Model

# The calls by which TorchScript's code and an exported program's graph round values to codes.
_QUANTIZER = re.compile(rb"ops\.(quantized|torchao)|(torch|aten)\.((fake_)?quantize|_int_mm)")
_MOST_SEARCHED_BYTES = 2**26


def read_opaque(path: Path) -> ModelFile:
    """Check just the container, since opening what is inside can run code."""
    with open_regular(path) as file:
        head = file.peek()
        refuse_pointer(head, path)
        if not head or (head.startswith(b"PK") and not zipfile.is_zipfile(file)):
            raise InputError("the file is truncated", file=path)
        model_file = ModelFile(Model(path.absolute()))
        model_file.is_quantized = _calls_a_quantizer(file)
    return model_file


def _calls_a_quantizer(file: IO[bytes]) -> bool:
    """Search the program's text in one of torch's archives."""
    room = _MOST_SEARCHED_BYTES
    # Whatever is wrong with the archive, its backend is the one to say so.
    with suppress(Exception), zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            # zipfile unpacks the other methods without a bound.
            is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if is_bounded and member.filename.endswith((".py", ".json")):
                with archive.open(member) as stream:
                    text = stream.read(room)
                if _QUANTIZER.search(text):
                    return True
                room -= len(text)
    return False
