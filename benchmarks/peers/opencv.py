"""The work, in OpenCV."""

from collections.abc import Callable

import cv2
import numpy as np

from benchmarks import data

use_threads = cv2.setNumThreads


def _normalising() -> cv2.dnn.Image2BlobParams:
    options = cv2.dnn.Image2BlobParams()
    options.mean = tuple(255 * mean for mean in data.MEAN)
    options.scalefactor = tuple(1 / (255 * deviation) for deviation in data.DEVIATION)
    return options


def preprocess(frames: tuple[int, ...]) -> Callable[[], np.ndarray]:
    # This is blobFromImages with a scale for each channel.
    images, options = list(data.frames(frames)), _normalising()
    return lambda: cv2.dnn.blobFromImagesWithParams(images, options)


def letterbox(frame: tuple[int, int], side: int) -> Callable[[], np.ndarray]:
    # With its border made apart, this is many times faster than DNN_PMODE_LETTERBOX.
    image, options = data.frames((*frame, 3)), _normalising()
    (height, width), (left, right, top, bottom) = data.letterbox(frame, side)

    def call() -> np.ndarray:
        small = cv2.resize(image, (width, height))
        boxed = cv2.copyMakeBorder(
            small, top, bottom, left, right, cv2.BORDER_CONSTANT, value=[data.GREY] * 3
        )
        return cv2.dnn.blobFromImageWithParams(boxed, options)

    return call
