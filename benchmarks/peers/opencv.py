"""The work, in OpenCV."""

from collections.abc import Callable

import cv2
import numpy as np

from benchmarks import data

use_threads = cv2.setNumThreads


def preprocess(frames: tuple[int, ...]) -> Callable[[], np.ndarray]:
    # This is blobFromImages with a scale for each channel.
    options = cv2.dnn.Image2BlobParams()
    options.mean = tuple(255 * mean for mean in data.MEAN)
    options.scalefactor = tuple(1 / (255 * deviation) for deviation in data.DEVIATION)
    images = list(data.frames(frames))
    return lambda: cv2.dnn.blobFromImagesWithParams(images, options)
