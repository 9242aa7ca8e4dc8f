"""Paddle converts angles in their own dtype, unless that is int32 or int64. jaxops gives floats for all integers."""

from jaxops._port.analysis import kinds, widths
from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    if call.function.name not in ("deg2rad", "rad2deg") or not (x := call.bound.get("x")):
        return
    if call.type(x).dtypes == kinds.BOOL or widths.narrow_dtypes(call.context, x.original):
        call.note(f"`{call.function.name}` gives floats; Paddle kept booleans and integers of 8 or 16 bits")
