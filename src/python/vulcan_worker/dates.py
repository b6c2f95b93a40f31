"""The helpers of `sqlmesh.utils.date`. Every time is in UTC."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta, timezone
from typing import Union

UTC = timezone.utc
TimeLike = Union[date, datetime, str, int, float]
DatetimeRange = tuple[datetime, datetime]
DatetimeRanges = list[DatetimeRange]


def now() -> datetime:
    return datetime.now(UTC)


def yesterday() -> datetime:
    return to_datetime(now().date() - timedelta(days=1))


def yesterday_ds() -> str:
    return to_ds(yesterday())


def to_datetime(value: TimeLike, relative_base: datetime | None = None) -> datetime:
    """A number is milliseconds since 1970, or a date such as 20260131."""
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    text, base = str(value).strip(), relative_base or now()
    if re.fullmatch(r"\d{8}", text):
        return datetime.strptime(text, "%Y%m%d").replace(tzinfo=UTC)
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=float(text))
    ago = re.fullmatch(r"(\d+) (minute|hour|day|week)s? ago", text)
    if ago:
        earlier = base - timedelta(**{ago[2] + "s": int(ago[1])})
        return to_datetime(earlier.date()) if ago[2] in ("day", "week") else earlier
    if text in ("today", "yesterday"):
        return to_datetime(base.date() - timedelta(days=text == "yesterday"))
    return to_datetime(datetime.fromisoformat(text.replace("Z", "+00:00")))


def to_date(value: TimeLike, relative_base: datetime | None = None) -> date:
    return to_datetime(value, relative_base).date()


def to_ds(value: TimeLike) -> str:
    return to_date(value).isoformat()


def to_ts(value: TimeLike) -> str:
    return to_datetime(value).replace(tzinfo=None).isoformat(sep=" ")


def to_tstz(value: TimeLike) -> str:
    return to_datetime(value).isoformat(sep=" ")


def to_timestamp(value: TimeLike, relative_base: datetime | None = None) -> int:
    return (to_datetime(value, relative_base) - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)
