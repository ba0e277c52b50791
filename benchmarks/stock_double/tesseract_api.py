"""y = 2x as a stock Tesseract on JAX: the peer of `photonflow serve double`, for the benchmark and the tests."""

from typing import Any

import jax
import jax.numpy as jnp
from pydantic import BaseModel
from tesseract_core.runtime import Array, Differentiable, Float32  # type: ignore[import-untyped]


class InputSchema(BaseModel):
    x: Differentiable[Array[(None,), Float32]]


class OutputSchema(BaseModel):
    y: Differentiable[Array[(None,), Float32]]


@jax.jit
def double(x: jax.Array) -> jax.Array:
    return 2 * x


def apply(inputs: InputSchema) -> OutputSchema:
    x = inputs.x
    return OutputSchema(y=double(jnp.from_dlpack(x) if hasattr(x, "__cuda_array_interface__") else jnp.asarray(x)))


def abstract_eval(abstract_inputs: Any) -> dict[str, Any]:
    return {"y": abstract_inputs.x}
