"""Takes plans to the trainer's device."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgraph.sampling.plan import Exchange, Plan, arrays_of, with_arrays
from distgraph.sampling.planner import AnyPlan, Chunk
from distgraph.sampling.snapshot_plan import SnapshotPlan
from distgraph.training.padding import Padding

type TensorPlan = Plan[Tensor] | SnapshotPlan[Tensor]
type Delivery = tuple[Chunk, Sequence[Parcel]]

_ALIGNMENT = 256
_UPLOAD_THREADS = 2


class Parcel:
    """A plan for a trainer on a CPU."""

    def __init__(self, plan: AnyPlan, padding: Padding | None = None) -> None:
        self.plan, self.padding = plan, padding

    def tensors(self) -> TensorPlan:
        """Return what the model reads."""
        if (padding := self.padding) is None:
            return with_arrays(self.plan, _shared)
        return with_arrays(self._inputs(), lambda array: torch.from_numpy(padding.array(array)))

    def exchange(self, device: torch.device) -> Exchange[Tensor]:
        """`device` is the row table's."""
        return with_arrays(self.plan.exchange, _shared)

    def padded(self, rows: Mapping[str, Tensor]) -> dict[str, Tensor]:
        assert self.padding is not None
        return {field: self.padding.rows(values) for field, values in rows.items()}

    def _inputs(self) -> AnyPlan:
        pairs = self.plan.pairs._replace(weight=np.ones_like(self.plan.pairs.label))
        return self.plan._replace(pairs=pairs, exchange=Exchange(self.plan.exchange.time, {}))


def _shared(array: np.ndarray) -> Tensor:
    # Ray's arrays are read-only, which torch does not support.
    return torch.from_numpy(array if array.flags.writeable else array.copy())


class Layout:
    """Where the arrays of a plan, or of a part of one, lie in one run of bytes."""

    def __init__(self, part: Any, length_of: Callable[[int], int] = int) -> None:
        self._part, self._arrays = part, arrays_of(part)
        self.shapes = tuple((length_of(len(array)), *array.shape[1:]) for array in self._arrays)
        sizes = (
            math.ceil(math.prod(shape) * array.itemsize / _ALIGNMENT) * _ALIGNMENT
            for shape, array in zip(self.shapes, self._arrays, strict=True)
        )
        *self._starts, self.size = accumulate(sizes, initial=0)

    def write(self, zeros: np.ndarray) -> None:
        for start, array in zip(self._starts, self._arrays, strict=True):
            zeros[start : start + array.nbytes] = array.ravel().view(np.uint8)

    def views(self, data: Tensor) -> Any:
        places = zip(self._starts, self.shapes, strict=True)

        def view(array: np.ndarray) -> Tensor:
            start, shape = next(places)
            own = data[start : start + math.prod(shape) * array.itemsize]
            return own.view(getattr(torch, array.dtype.name)).view(shape)

        return with_arrays(self._part, view)


class PackedParcel(Parcel):
    """A plan as one run of bytes, which one copy takes to a GPU."""

    data: Tensor

    def __init__(self, plan: AnyPlan, padding: Padding | None) -> None:
        super().__init__(plan, padding)
        self.inputs = Layout(self._inputs(), padding.length if padding else int)
        self._routes = Layout(plan.exchange)
        self.size = self.inputs.size + self._routes.size

    def write(self, zeros: np.ndarray) -> None:
        self.inputs.write(zeros)
        self._routes.write(zeros[self.inputs.size :])

    def tensors(self) -> TensorPlan:
        return self.inputs.views(self.data)

    def exchange(self, device: torch.device) -> Exchange[Tensor]:
        if device.type == "cpu":
            return super().exchange(device)
        return self._routes.views(self.data[self.inputs.size :])


class Courier:
    """Makes parcels for a CPU."""

    def __init__(self, padding: Padding | None) -> None:
        self._padding = padding

    def send(self, planned: Callable[[], Chunk]) -> Callable[[], Delivery]:
        """Both `planned` and the result wait for the samplers."""

        def receive() -> Delivery:
            chunk = planned()
            return chunk, [Parcel(plan, self._padding) for plan in chunk.plans]

        return receive


class Uploader(Courier):
    """Copies through pinned memory on a stream of its own, while the GPU computes."""

    def __init__(self, padding: Padding | None, device: torch.device) -> None:
        super().__init__(padding)
        self._stream = torch.cuda.Stream(device)
        # A new thread's device is the first, on which it would open a context of its own.
        self._threads = ThreadPoolExecutor(
            _UPLOAD_THREADS, "upload", torch.cuda.set_device, (self._stream.device,)
        )

    def send(self, planned: Callable[[], Chunk]) -> Callable[[], Delivery]:
        upload = self._threads.submit(self._upload, planned)

        def receive() -> Delivery:
            delivery, data, copied = upload.result()
            computing = torch.cuda.current_stream(data.device)
            computing.wait_event(copied)  # the GPU waits, and not the host
            data.record_stream(computing)  # or a later copy could overwrite it too soon
            return delivery

        return receive

    def _upload(self, planned: Callable[[], Chunk]) -> tuple[Delivery, Tensor, torch.cuda.Event]:
        chunk = planned()
        parcels = [PackedParcel(plan, self._padding) for plan in chunk.plans]
        *starts, size = accumulate((parcel.size for parcel in parcels), initial=0)
        with torch.cuda.stream(self._stream):
            pinned = torch.empty(size, dtype=torch.uint8, pin_memory=True)
            zeros = pinned.numpy()
            zeros.fill(0)
            for start, parcel in zip(starts, parcels, strict=True):
                parcel.write(zeros[start:])
            data = pinned.to(self._stream.device, non_blocking=True)
        for start, parcel in zip(starts, parcels, strict=True):
            parcel.data = data[start:]
        return (chunk, parcels), data, self._stream.record_event()
