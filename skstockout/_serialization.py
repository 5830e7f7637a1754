"""The model file: a ZIP archive of one JSON document and NumPy arrays. docs/nightly.md specifies it."""

import hashlib
import io
import json
import os
import shutil
import uuid
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from ._encoding import decode_value, encode_value

FORMAT_NAME, FORMAT_VERSION = "skstockout-model", 1
DOCUMENT_NAME = "model.json"


def save_model(estimator: BaseEstimator, path: str | os.PathLike) -> None:
    """Write a fitted estimator, with the state that ``partial_fit`` advances, to one file.

    The file is replaced atomically: an interrupted call leaves the previous file as it was.

    Parameters
    ----------
    estimator : StockoutCorrector, HMMStockoutDetector, StockoutImputer or a Pipeline of them
    path : str or path-like

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skstockout import StockoutCorrector
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "model.skstockout")
    ...     save_model(StockoutCorrector(window=3).fit([[4], [6], [5]]), path)
    ...     load_model(path)
    StockoutCorrector(window=3)
    """
    if not isinstance(estimator, BaseEstimator):
        raise TypeError(f"estimator must be a fitted estimator or Pipeline; got {type(estimator).__name__}.")
    members: dict[bytes, tuple[str, bytes]] = {}

    def store_array(array: NDArray) -> str:
        np.save(buffer := io.BytesIO(), np.asarray(array, order="C"), allow_pickle=False)
        content = buffer.getvalue()
        return members.setdefault(hashlib.sha256(content).digest(), (f"{len(members)}.npy", content))[0]

    model = encode_value(estimator, store_array)
    document = {"format": FORMAT_NAME, "format_version": FORMAT_VERSION, "model": model}
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(DOCUMENT_NAME, json.dumps(document, allow_nan=False))
                for name, content in members.values():
                    archive.writestr(name, content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def load_model(path: str | os.PathLike) -> Any:
    """Read a file that ``save_model`` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    StockoutCorrector, HMMStockoutDetector, StockoutImputer or Pipeline

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or has a newer format version than this release reads.
    """
    content = io.BytesIO(Path(path).read_bytes())

    @cache
    def load_array(name: str) -> NDArray:
        return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

    # The file has been read, so any exception from here on is due to its content.
    try:
        archive = zipfile.ZipFile(content)
        document = json.loads(archive.read(DOCUMENT_NAME))
        if document["format"] != FORMAT_NAME:
            raise ValueError(f"its format is {document['format']!r}")
        if (version := document["format_version"]) <= FORMAT_VERSION:
            return decode_value(document["model"], load_array)
    except Exception as error:
        raise ValueError(
            f"{os.fspath(path)!r} is damaged, or save_model did not write it ({type(error).__name__}: "
            f"{error}). Restore it from a backup, or fit and save the model again."
        ) from error
    raise ValueError(
        f"{os.fspath(path)!r} has format_version {version}, and this release reads versions up to "
        f"{FORMAT_VERSION}. Upgrade skstockout."
    )
