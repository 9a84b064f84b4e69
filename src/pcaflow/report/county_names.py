"""Format the full name of a US county or county equivalent. The boundary file has only the base name."""

_POSTAL_CODES = {
    "01": "AL", "02": "AK", "04": "AZ", "05": "AR", "06": "CA", "08": "CO", "09": "CT", "10": "DE", "11": "DC",
    "12": "FL", "13": "GA", "15": "HI", "16": "ID", "17": "IL", "18": "IN", "19": "IA", "20": "KS", "21": "KY",
    "22": "LA", "23": "ME", "24": "MD", "25": "MA", "26": "MI", "27": "MN", "28": "MS", "29": "MO", "30": "MT",
    "31": "NE", "32": "NV", "33": "NH", "34": "NJ", "35": "NM", "36": "NY", "37": "NC", "38": "ND", "39": "OH",
    "40": "OK", "41": "OR", "42": "PA", "44": "RI", "45": "SC", "46": "SD", "47": "TN", "48": "TX", "49": "UT",
    "50": "VT", "51": "VA", "53": "WA", "54": "WV", "55": "WI", "56": "WY", "60": "AS", "66": "GU", "69": "MP",
    "72": "PR", "78": "VI",
}  # fmt: skip
# The areas of Alaska and the island territories are of several types, so they get no suffix.
_SUFFIX_BY_STATE = {"LA": " Parish", "PR": " Municipio"} | dict.fromkeys(("AK", "AS", "DC", "GU", "MP", "VI"), "")
_STATES_WITH_INDEPENDENT_CITIES = ("MD", "MO", "NV", "VA")
_MIN_INDEPENDENT_CITY_CODE = "510"


def format_county_name(code: str, base_name: str) -> str:
    """Return a name such as "Harris County, TX" for the five-digit FIPS `code`."""
    state = _POSTAL_CODES[code[:2]]
    if state in _STATES_WITH_INDEPENDENT_CITIES and code[2:] >= _MIN_INDEPENDENT_CITY_CODE:
        return f"{base_name}{'' if base_name.endswith('City') else ' city'}, {state}"
    return f"{base_name}{_SUFFIX_BY_STATE.get(state, ' County')}, {state}"
