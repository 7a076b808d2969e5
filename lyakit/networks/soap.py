"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradient covariances.

Neighbouring bins of a spectrum are nearly redundant, which slows Adam alone many times over.
"""

from typing import Any

from lyakit.networks.backend import import_keras

keras = import_keras()
ops = keras.ops

MOMENTUM, MEMORY = 0.95, 0.99
STEPS_PER_SAMPLE, STEPS_PER_BASIS = 4, 40
"""How often the covariances take in a gradient, and how often their eigenvectors are renewed."""
WIDEST = 1024
"""A longer side of a matrix is not rotated."""


class Soap(keras.optimizers.Optimizer):  # type: ignore[name-defined,misc]
    def build(self, variables: list[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._moments = [[self.add_variable(v.shape) for _ in range(2)] for v in variables]
        self._sides = [
            [
                (axis, self.add_variable((size, size)), self.add_variable((size, size), "identity"))
                for axis, size in enumerate(v.shape)
                if len(v.shape) == 2 and size <= WIDEST
            ]
            for v in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, step = self._get_variable_index(variable), self.iterations + 1
        (first, second), sides = self._moments[index], self._sides[index]
        mean = ops.convert_to_tensor(first)
        rotated = gradient
        for axis, covariance, basis in sides:
            mean = self._follow(
                gradient if axis == 0 else gradient.T, mean, axis, covariance, basis
            )
            rotated = _rotate(rotated, ops.transpose(basis), axis)

        self.assign(first, MOMENTUM * mean + (1 - MOMENTUM) * rotated)
        self.assign(second, MEMORY * second + (1 - MEMORY) * ops.square(rotated))
        t = ops.cast(step, "float32")
        change = first / (1 - MOMENTUM**t) / (ops.sqrt(second / (1 - MEMORY**t)) + 1e-8)
        # After a change of basis the second moments lag for a few steps.
        change = ops.clip(change, -2, 2)
        for axis, _, basis in sides:
            change = _rotate(change, ops.convert_to_tensor(basis), axis)
        self.assign_sub(variable, learning_rate * change)

    def _follow(self, rows: Any, mean: Any, axis: int, covariance: Any, basis: Any) -> Any:
        """Update one side's covariance and basis when they are due; return `mean` in that basis."""
        step, before, old = (ops.convert_to_tensor(x) for x in (self.iterations, covariance, basis))
        updated = ops.cond(
            step % STEPS_PER_SAMPLE == 0, lambda: 0.97 * before + rows @ rows.T, lambda: before
        )

        def renewed() -> tuple[Any, Any]:
            if_tied = 1e-6 * ops.eye(len(old))
            new = ops.eigh(updated / (ops.trace(updated) + 1e-30) + if_tied)[1]
            return new, _rotate(mean, new.T @ old, axis)

        new, mean = ops.cond(step % STEPS_PER_BASIS == 0, renewed, lambda: (old, mean))
        self.assign(covariance, updated)
        self.assign(basis, new)
        return mean


def _rotate(matrix: Any, rotation: Any, axis: int) -> Any:
    return rotation @ matrix if axis == 0 else matrix @ rotation.T
