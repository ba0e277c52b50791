"""y = 2x as a stock Tesseract on JAX: the peer of `photonflow serve double`, for the benchmark and the tests."""

from typing import Any

import jax
import jax.numpy as jnp
from pydantic import BaseModel
from tesseract_core.runtime import Array, Differentiable, Float32


class InputSchema(BaseModel):
    x: Differentiable[Array[(None,), Float32]]  # type: ignore[type-arg,valid-type]


class OutputSchema(BaseModel):
    y: Differentiable[Array[(None,), Float32]]  # type: ignore[type-arg,valid-type]


@jax.jit
def double(x: jax.Array) -> jax.Array:
    return 2 * x


def apply(inputs: InputSchema) -> OutputSchema:
    return OutputSchema(y=double(jnp.asarray(inputs.x)))


def abstract_eval(abstract_inputs: Any) -> dict[str, Any]:
    return {"y": abstract_inputs.x}
