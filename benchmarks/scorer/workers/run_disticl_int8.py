"""Our scorer with `precision: int8`."""

from functools import partial

from .run_disticl import load
from .serve import serve

if __name__ == "__main__":
    serve("disticl", partial(load, precision="int8"))
