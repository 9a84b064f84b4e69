"""Format as text the dates, times and durations that SPSS, Stata and SAS store as numbers with a display format."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.table.columns import REASON_DATES

REASON_DURATIONS = "it holds durations"
REASON_TIMES = "it holds times"
SECONDS_PER_DAY = 86_400

_EPOCH_1960, _SPSS_EPOCH = datetime(1960, 1, 1), datetime(1582, 10, 14)
# The instants that follow each leap second. Stata's %tC counts leap seconds, and %tc does not.
_LEAP_SECOND_ENDS = sorted(
    [datetime(year, 1, 1) for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)]
    + [datetime(year, 7, 1) for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)]
)


def format_duration(seconds: float) -> str:
    """Return [-]HH:MM:SS[.ffffff], where the hours may exceed 24."""
    minutes, microseconds = divmod(round(abs(seconds) * 10**6), 60 * 10**6)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{microseconds / 10**6:09.6f}".rstrip("0").removesuffix(".")
    return f"-{text}" if seconds < 0 else text


def format_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _format_datetime(seconds: float, epoch: datetime = _EPOCH_1960) -> str:
    return (epoch + timedelta(seconds=seconds)).isoformat(" ").removesuffix(" 00:00:00")


def _format_date(days: float) -> str:
    return _format_datetime(days // 1 * SECONDS_PER_DAY)


def _format_spss_date(seconds: float, template: str = "{date}") -> str:
    date = (_SPSS_EPOCH + timedelta(seconds=seconds)).date()
    return template.format(date=date, quarter=(date.month + 2) // 3)


def _format_stata_period(periods_per_year: int, template: str, period_count: float) -> str:
    years, period = divmod(int(period_count // 1), periods_per_year)
    return template.format(1960 + years, period + 1)


def _format_stata_clock(milliseconds: float) -> str:
    """A time without a date is stored as a time on the first day of the epoch."""
    seconds = milliseconds / 1000
    return format_duration(seconds) if 0 <= seconds < SECONDS_PER_DAY else _format_datetime(seconds)


def _format_stata_utc(milliseconds: float) -> str:
    seconds = milliseconds / 1000
    for instant in _LEAP_SECOND_ENDS:
        seconds -= seconds >= (instant - _EPOCH_1960).total_seconds()
    return _format_datetime(seconds)


@dataclass(frozen=True)
class TemporalFormat:
    pattern: str  # of the display format, without its width and decimals
    format_value: Callable[[float], str]
    reason: str = REASON_DATES  # why the column is a label

    def format_column(self, numbers: pa.Array) -> pa.Array:
        encoded = pc.dictionary_encode(numbers.cast(pa.float64()))
        return pa.array(map(self._format_or_keep_number, encoded.dictionary.to_pylist()), pa.string()).take(
            encoded.indices
        )

    def _format_or_keep_number(self, value: float) -> str:
        try:
            return self.format_value(value)
        except OverflowError, ValueError:  # outside years 1 to 9999, as an undeclared sentinel value may be
            return format_number(value)


_STATA_FORMATS = [
    TemporalFormat(r"%-?t[cC]([Hh]{2}|MM|mm|SS|ss|[aApP]\.?[mM]|[:._s])+", _format_stata_clock, REASON_TIMES),
    TemporalFormat(r"%-?tc.*", lambda milliseconds: _format_datetime(milliseconds / 1000)),
    TemporalFormat(r"%-?tC.*", _format_stata_utc),
    TemporalFormat(r"%-?t?d.*", _format_date),
    TemporalFormat(r"%-?tw.*", partial(_format_stata_period, 52, "{}w{:02}")),
    TemporalFormat(r"%-?tm.*", partial(_format_stata_period, 12, "{}-{:02}")),
    TemporalFormat(r"%-?tq.*", partial(_format_stata_period, 4, "{}Q{}")),
    TemporalFormat(r"%-?th.*", partial(_format_stata_period, 2, "{}H{}")),
    TemporalFormat(r"%-?t[ybg].*", format_number),  # a business calendar is defined outside the file
]
_SPSS_FORMATS = [
    TemporalFormat("[AEJS]?DATE|WKYR", _format_spss_date),
    TemporalFormat("MOYR", partial(_format_spss_date, template="{date:%Y-%m}")),
    TemporalFormat("QYR", partial(_format_spss_date, template="{date.year}Q{quarter}")),
    TemporalFormat("DATETIME|YMDHMS", partial(_format_datetime, epoch=_SPSS_EPOCH)),
    TemporalFormat("[DM]?TIME", format_duration, REASON_TIMES),
    TemporalFormat("WKDAY|MONTH", format_number),
]
_SAS_FORMATS = [
    TemporalFormat(
        "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|(B|E|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*|EURDFDT",
        _format_datetime,
    ),
    TemporalFormat(
        "(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(H|HEB)?DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH"
        "|MONYY|YYMON|QTRR?|YEAR|(WEEK|WORD)DAT[EX]|WEEKDAY|(YY)?WEEK[UVW]|(B|E|IS)8601DA|NLDATE[A-Z]*|MINGUO|NENGO"
        "|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)",
        _format_date,
    ),
    TemporalFormat("TIME|HHMM|HOUR|MMSS|(B|E|IS)8601(T[MXZ]|LZ)", format_duration, REASON_TIMES),
    # These also display the time of day of a datetime.
    TemporalFormat(
        "TOD|TIMEAMPM|NLTIME|NLTIMAP", lambda seconds: format_duration(seconds % SECONDS_PER_DAY), REASON_TIMES
    ),
]
_FORMATS = {
    "dta": _STATA_FORMATS,
    "sav": _SPSS_FORMATS,
    "por": _SPSS_FORMATS,
    "sas7bdat": _SAS_FORMATS,
    "xpt": _SAS_FORMATS,
}


def find_temporal_format(file_format: str, display_format: str | None) -> TemporalFormat | None:
    """Return the formatter for a column's `display_format`, or None if it is not a temporal format."""
    name = display_format or ""
    name = name if file_format == "dta" else name.upper().rstrip("0123456789. ")
    return next((entry for entry in _FORMATS[file_format] if re.fullmatch(entry.pattern, name)), None)
