#!/usr/bin/env python3
"""Print when the reply to a support ticket is due, counting only the hours in which the desk is open."""

import argparse
import json
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MAX_HOURS = 10_000


def open_periods(first: date, options: argparse.Namespace) -> Iterator[tuple[datetime, datetime]]:
    """Yield each working day's opening and closing time, in UTC so that a clock change cannot distort a length."""
    day = first
    while True:
        if day.weekday() in options.days and day not in options.holiday:
            yield (
                datetime.combine(day, options.opens, options.timezone).astimezone(UTC),
                datetime.combine(day, options.closes, options.timezone).astimezone(UTC),
            )
        day += timedelta(days=1)


def deadline(received: datetime, options: argparse.Namespace) -> datetime:
    remaining = timedelta(hours=options.hours)
    arrival = received.astimezone(UTC)
    if options.around_the_clock:
        return arrival + remaining
    periods = open_periods(received.astimezone(options.timezone).date(), options)
    while True:
        opens, closes = next(periods)
        start = max(opens, arrival)
        if start + remaining <= closes:
            return start + remaining
        remaining -= max(closes - start, timedelta())


def timestamp(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2027-03-05T15:30") from None


def clock_time(text: str) -> time:
    hour, _, minute = text.partition(":")
    return time(int(hour), int(minute or 0))


def iso_date(text: str) -> date:
    return date.fromisoformat(text)


def time_zone(text: str) -> ZoneInfo:
    try:
        return ZoneInfo(text)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a known time zone such as Europe/Berlin") from None


def working_days(text: str) -> set[int]:
    numbers = {spelling.lower(): number for number, name in enumerate(WEEKDAYS) for spelling in (name, name[:3])}
    try:
        return {numbers[name.strip().lower()] for name in text.split(",")}
    except KeyError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of days such as mon,tue,wed") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("received", type=timestamp, help="when the ticket arrived, in ISO 8601")
    parser.add_argument("--hours", type=float, required=True, help="the time allowed for the reply")
    parser.add_argument("--timezone", type=time_zone, required=True, help="the desk's zone, such as Europe/Berlin")
    parser.add_argument("--opens", type=clock_time, default="09:00", help="default: %(default)s")
    parser.add_argument("--closes", type=clock_time, default="17:00", help="default: %(default)s")
    parser.add_argument("--days", type=working_days, default="mon,tue,wed,thu,fri", help="default: %(default)s")
    parser.add_argument("--holiday", type=iso_date, action="append", default=[], help="YYYY-MM-DD; may be repeated")
    parser.add_argument("--around-the-clock", action="store_true", help="count every hour of every day")
    options = parser.parse_args()
    if not 0 < options.hours <= MAX_HOURS:
        parser.error(f"--hours must be above 0 and at most {MAX_HOURS}")
    if options.opens >= options.closes:
        parser.error("--opens must be earlier than --closes")

    received = options.received
    if received.tzinfo is None:
        received = received.replace(tzinfo=options.timezone)
        if received.utcoffset() != received.replace(fold=1).utcoffset():
            parser.error("a clock change skips or repeats that arrival time; add its UTC offset, such as +01:00")

    due = deadline(received, options).replace(microsecond=0)
    local = due.astimezone(options.timezone)
    print(json.dumps({"due": local.isoformat(), "due_utc": due.isoformat(), "weekday": WEEKDAYS[local.weekday()]}))


if __name__ == "__main__":
    main()
