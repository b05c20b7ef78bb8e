"""The hot loops. Each is in `compiled/` for Numba, and in `plain/` for NumPy, under the same name.

A name here is the NumPy function until `loading` has the compiled one ready for its arguments'
types. So call it as ``kernels.name(...)``, and keep no reference to it.
"""

from typing import TYPE_CHECKING

from streammetrics.kernels import loading, plain

if TYPE_CHECKING:
    from streammetrics.kernels.compiled import *  # noqa: F403
else:
    globals().update({name: loading.until_compiled(name) for name in plain.__all__})
