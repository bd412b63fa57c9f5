"""Files that we know but do not read, so that an error can say what they are."""

import re

from stridewise.core.errors import FormatError

_HDF5 = rb"\x89HDF\r\n\x1a\n"  # which may follow a user's block of 512 bytes, or of 1,024 or 2,048
_KINDS = {
    rb"version https://git-lfs\.github\.com/spec/": (
        "a Git LFS pointer, and not the file that it stands for. Fetch that with `git lfs pull`."
    ),
    rb".{4}TFL3": (
        "a TFLite model, which we do not read. Save the arrays of its interpreter's get_tensor "
        "with numpy.savez."
    ),
    rb"MATLAB 5\.0 MAT-file": (
        "a MATLAB file, which we do not read. Open it with scipy.io.loadmat, and save the arrays "
        "with numpy.savez."
    ),
    rb"MATLAB 7\.3 MAT-file": (
        "a MATLAB 7.3 file, which we do not read. Open it with h5py, and save the arrays with "
        "numpy.savez."
    ),
    rb"(.{512}|.{1024}|.{2048})?" + _HDF5: (
        "an HDF5 file, as Keras writes, which we do not read. Open it with h5py, and save the "
        "arrays with numpy.savez."
    ),
}


class ForeignFile(FormatError):
    """A file's signature shows that it is neither in one of our formats nor raw."""


def refuse_foreign(head: bytes) -> None:
    """Raise if a file that starts so is one of those."""
    for signature, what in _KINDS.items():
        if re.match(signature, head, re.DOTALL):
            raise ForeignFile(f"it is {what}")
