"""What a store's int64 times mean, and how to go between them and the user's terms."""

import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from pydantic import BaseModel

from distgraph.errors import DistgraphError

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_FARTHEST_SECONDS = 6 * 10**10  # from 1970, within the years that Python has
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR_OR_DATE = re.compile(r"(19|20)\d\d(\d{4})?")


class TimeScale(BaseModel, frozen=True):
    unit: str  # a key of TICKS_PER_SECOND, counted from 1970 in UTC, or "counter"
    decimals: int = 0  # a fractional counter is stored times 10 ** decimals

    @property
    def ticks_per_second(self) -> int | None:
        """None for a counter, whose pace is unknown."""
        return TICKS_PER_SECOND.get(self.unit)

    @property
    def seconds_per_tick(self) -> float:
        """A counter's unit stands in for the second."""
        return 1 / (self.ticks_per_second or 10**self.decimals)

    def format(self, time: int) -> str:
        """Return an ISO time in UTC, or the counter's value."""
        if self.ticks_per_second is None:
            return f"{Decimal(int(time)).scaleb(-self.decimals).normalize():f}"
        seconds, ticks = divmod(int(time), self.ticks_per_second)
        fraction = f".{str(self.ticks_per_second + ticks)[1:]}" if ticks else ""
        return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}{fraction}Z"

    def parse(self, text: str, option: str) -> int:
        """Return the first tick at or after `text`: a number in the input's unit, or ISO."""
        is_number = re.fullmatch(r"-?\d+(\.\d+)?", text)
        if self.ticks_per_second is None and not is_number:
            raise DistgraphError(
                f"{option} is {text!r}, but the times are a counter. Give a number, or set "
                "data.time_format=s if they are Unix seconds."
            )
        # Beside dates, 2024 and 20240301 are not seconds after 1970.
        if is_number and not (self.ticks_per_second and _YEAR_OR_DATE.fullmatch(text)):
            time = math.ceil(Decimal(text).scaleb(self.decimals))
            if abs(time) >= min(2**63, _FARTHEST_SECONDS * (self.ticks_per_second or 2**63)):
                raise DistgraphError(f"{option} is {text!r}, too large for times in {self.unit}.")
            return time
        # Python's times end at microseconds, so the fraction is read apart.
        fraction = re.search(r"\.\d+", text)
        try:
            moment = datetime.fromisoformat(text).replace(microsecond=0)
        except ValueError:
            raise DistgraphError(
                f"{option} is {text!r}; expected a time like 2024-03-01 or 2024-03-01T12:00+02:00."
            ) from None
        seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
        exact = seconds + Decimal(fraction[0] if fraction else 0)
        return math.ceil(exact * TICKS_PER_SECOND[self.unit])
