"""Which devices, and which processes, hold the rows of a table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np

from jirt.arrays import Array, to_host, trees
from jirt.arrays.backend import in_jax, jax
from jirt.support.errors import DataError, check_count
from jirt.support.text import counted

Devices: TypeAlias = int | Literal["all"] | Sequence[Any] | None

ROWS = "rows"  # the mesh's one axis


@dataclass(frozen=True)
class Placement:
    """With no `devices`, arrays go wherever the backend keeps them."""

    devices: tuple[Any, ...] = ()

    @classmethod
    def of(cls, devices: Devices) -> "Placement":
        if devices is None:
            return cls()
        chosen = jax().devices()
        if isinstance(devices, Integral):
            check_count("devices", devices)
            if len(local := jax().local_devices()) < int(devices):
                raise DataError(
                    f"devices={devices}, but JAX sees {counted(len(local), 'device')} here; ask "
                    "for fewer. JAX_NUM_CPU_DEVICES splits a CPU into several."
                )
            chosen = local[: int(devices)]
        elif isinstance(devices, list | tuple) and devices and all(x in chosen for x in devices):
            chosen = list(dict.fromkeys(devices))
        elif not (isinstance(devices, str) and devices == "all"):
            raise DataError(
                f"devices={devices!r} is unknown; give a number, 'all', or some of jax.devices()."
            )
        owners = np.bincount([x.process_index for x in chosen], minlength=jax().process_count())
        if owners[jax().process_index()] < len(chosen) and np.ptp(owners):
            raise DataError(
                f"the processes have {owners.tolist()} of the devices; give each the same number."
            )
        return cls(tuple(sorted(chosen, key=lambda x: x.process_index)))

    @property
    def local(self) -> list[Any]:
        return [x for x in self.devices if x.process_index == jax().process_index()]

    @property
    def shards(self) -> int:
        """In this process."""
        return max(len(self.local), 1)

    @property
    def shared(self) -> bool:
        """Whether other processes hold other rows."""
        return len(self.local) < len(self.devices)

    @cached_property
    def _mesh(self) -> Any:
        return jax().sharding.Mesh(np.array(self.devices), (ROWS,))

    def _put(self, tree: Any, *axes: str) -> Any:
        if not in_jax():
            return tree
        if len(self.devices) < 2:
            return jax().device_put(tree, *self.devices)
        sharding = jax().sharding.NamedSharding(self._mesh, jax().sharding.PartitionSpec(*axes))
        if not self.shared:
            return jax().device_put(tree, sharding)
        return trees.map(
            lambda x: jax().make_array_from_process_local_data(sharding, np.asarray(x)), tree
        )

    def spread(self, tree: Any) -> Any:
        """Split this process's arrays, along their first axis, over its devices."""
        return self._put(tree, ROWS)

    def copied(self, tree: Any) -> Any:
        """Put the whole of each array on every device."""
        return self._put(tree)

    def own(self, array: Array) -> np.ndarray:
        """This process's rows of an array."""
        if not self.shared:
            return np.asarray(array)
        array = jax().device_put(
            array, jax().sharding.NamedSharding(self._mesh, jax().sharding.PartitionSpec(ROWS))
        )
        shards = sorted(array.addressable_shards, key=lambda x: x.index[0].start)
        return np.concatenate([x.data for x in shards])

    def from_each(self, values: Any) -> np.ndarray:
        """Every process's numbers, exactly, along a new first axis."""
        values = np.asarray(values, float)
        if not self.shared:
            return values[None]
        from jax.experimental.multihost_utils import process_allgather

        gathered = np.asarray(process_allgather(values.ravel().view(np.uint32)))
        return gathered.copy().view(float).reshape(-1, *values.shape)

    def total(self, values: Any) -> np.ndarray:
        """The sum over the processes."""
        return self.from_each(values).sum(0)

    def whole(self, tree: Any) -> Any:
        """Every process's rows of each array, on the host."""
        if self.shared:
            tree = jax().device_put(
                tree, jax().sharding.NamedSharding(self._mesh, jax().sharding.PartitionSpec())
            )
        return to_host(tree)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Say what a failed exchange between processes means."""
        try:
            yield
        except (RuntimeError, ValueError) as error:
            if not self.shared or isinstance(error, DataError):
                raise
            raise ConnectionError(
                "the fit stopped, most likely because another of its processes was lost; see their "
                f"logs, and start them all again. JAX said: {str(error).splitlines()[0]}"
            ) from error
