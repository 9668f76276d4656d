"""Quantities in one normal form, whatever their spelling: a value with its scale, a sign and a unit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise, product

from text_to_num import alpha2digit

Unit = tuple[str, float]  # what it measures, and its size
BARE: Unit = ("", 1)
PERCENT: Unit = ("percent", 1)

# Each measure, then the size and the names of each of its units. A name may serve several, as "pound" does.
_UNITS_TEXT = """
percent: 1 % pct pc percent per_cent; 10 成; 0.1 ‰
points: 1 percentage_point pct_point pp 个百分点 百分点; 0.01 basis_point bp 个基点
USD: 1 $ dollar dlr us$ usd us_dollar u.s._dollar u.s._dlr 美元 美金; 0.01 cent ct ¢ 美分
CAD: 1 $ dollar dlr c$ cad canadian_dollar canadian_dlr 加元; 0.01 cent ct
AUD: 1 $ dollar dlr a$ aud australian_dollar australian_dlr 澳元; 0.01 cent ct
HKD: 1 $ dollar dlr hk$ hkd hong_kong_dollar 港元 港币
GBP: 1 £ gbp pound stg sterling 英镑; 0.01 p pence
EUR: 1 € eur euro 欧元; 0.01 cent
CNY: 1 ¥ cny rmb yuan renminbi 元 块钱 人民币 | JPY: 1 ¥ jpy yen 日元 | KRW: 1 ₩ krw 韩元 | peso: 1 peso 比索
INR: 1 ₹ rs rs. inr rupee 卢比 | RUB: 1 ₽ rouble ruble 卢布 | franc: 1 chf franc swiss_franc 法郎
length: 0.001 mm millimetre 毫米; 0.01 cm centimetre 厘米; 1 metre 米; 1000 km kilometre 公里 千米
length: 0.0254 inch inches 英寸; 0.3048 ft foot feet 英尺; 0.9144 yard; 1609.344 mile mph 英里; 1000 kph
area: 1 square_metre sq_m 平方米; 1e6 square_kilometre square_km sq_km 平方公里 平方千米; 1e4 hectare 公顷
area: 0.092903 square_foot square_feet sq_ft; 2589988 square_mile; 4046.86 acre; 666.667 亩
mass: 1e-6 mg milligram 毫克; 0.001 gram 克; 1 kg kilo kilogram 公斤 千克; 1000 ton tonne metric_ton 吨
mass: 0.02835 oz ounce 盎司; 0.453592 lb pound 磅; 0.5 斤
volume: 0.001 ml millilitre 毫升; 1 litre 升; 1000 cubic_metre 立方米; 3.78541 gallon; 158.987 barrel 桶
power: 1 kw kilowatt 千瓦; 1e3 mw megawatt 兆瓦; 1e6 gw gigawatt 吉瓦
celsius: 1 °c ℃ celsius degrees_celsius degrees_c 摄氏度 ° degree 度
fahrenheit: 1 °f ℉ fahrenheit degrees_fahrenheit degrees_f 华氏度 ° degree 度
seconds: 1 seconds 秒; 60 min minute 分钟; 3600 hr hour 小时 个小时; 86400 day 天; 604800 week 周 个星期
seconds: 1209600 fortnight; 2629800 month mth 个月 月; 31557600 yr year 年 周年 岁; 315576000 decade
"""
_SCALES_TEXT = """
12 dozen; 1e2 hundred 百; 1e3 thousand k 千; 1e4 万; 1e5 lakh 十万; 1e6 million mln mn mil m 百万
; 1e7 crore 千万; 1e8 亿; 1e9 billion bln bn b 十亿; 1e10 百亿; 1e11 千亿; 1e12 trillion trn tn tln t 万亿
"""
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}


def _sizes(table: str) -> dict[str, float]:
    return {name: float(size) for size, *names in map(str.split, table.split(";")) for name in names}


_SCALES = _sizes(_SCALES_TEXT) | {"lakh crore": 1e12}
_UNITS: dict[str, tuple[Unit, ...]] = {}
for _measure, _table in re.findall(r"(\w+):([^|\n]+)", _UNITS_TEXT):
    for _name, _size in (_sizes(_table) | _sizes(_table.replace("tre", "ter"))).items():
        _UNITS[_name] = (*_UNITS.get(_name, ()), (_measure, _size))
_UNIT = "|".join(
    re.escape(name).replace("_", r"[-\s]") + r"s?(?![a-z])" * ("a" <= name[-1] <= "z")
    for name in sorted(_UNITS, key=len, reverse=True)
)
_SMALL = (
    "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_ORDINAL = "first|second|third|fifth|eighth|ninth|twelfth|(?:twen|thir|for|fif|six|seven|eigh|nine)tieth"
_LARGE = "hundred|thousand|million|billion|trillion"
_SCALE = rf"(?:{_LARGE}|lakh\ crore|lakh|crore|mln|bln|bn|mn|mil|trn|tln|tn|dozen)"
_HAN = "零〇一二两三四五六七八九十"
_HALF = r"[-\ ]and[-\ ](?:(?:a|one)[-\ ])?half|\ ?½|个?半(?!导)"
# How a number can begin. Looking ahead for this spares most places of a text the long pattern.
_BEGINS = rf"[\d.凌早晚上中下夜半几数{_HAN}百千万亿]|\b(?:an?\b|{{}})".format(
    "|".join(sorted({word[:3] for word in re.findall("[a-z]+", f"{_SMALL} {_ORDINAL} {_LARGE} dozen half")}))
)
_NUMBER = re.compile(
    rf"""(?x)(?={_BEGINS})(?:
    (?<![\d.:])(?P<hour>[012]?\d)(?:[:.]?(?P<minute>[0-5]\d)(?=\ ?(?:[ap]\.?m|gmt|utc|[ecp][sd]t)\b)
        |:(?P<minutes>[0-5]\d)(?!\d)|(?=\ ?(?:[ap]\.?m\b|o['’]clock)))(?:\ ?(?P<noon>[ap])\.?m\b)?
    | (?P<period>凌晨|[早晚][上晨间]?|[上中下]午|夜[里间])?(?P<hour_zh>[012]?\d|[{_HAN}]{{1,3}})[点时]
        (?:(?P<minute_zh>半|[一三]刻|[0-5]?\d(?=分)|[0-5]\d(?!\d)|[{_HAN}]{{2,3}}(?=分))分?|(?(period)|(?<=\d.)))
    | (?P<century>(?:2[01]|二十一?)世纪(?=..年代))
    | (?P<mixed>(?:\d+[万亿千]){{1,3}}\d+[万千百]?(?![\d.]))
    | (?:(?P<whole>\d{{1,9}})[-\ ])?(?P<above>\d\d?)/(?P<below>2|3|4|8|16|32)(?![\d/])
    | (?P<digits>\d{{1,3}}(?:(?:,\d\d){{0,4}}(?:(?:,\ ?|[\ '’，])\d{{3}}(?!\d)){{1,6}}(?:\.\d+|,\d\d?\b)?
        |(?:\.\d{{3}}){{2,6}}(?!\d)|(?:\.\d{{3}}){{0,6}},\d\d?(?!,?\d))|\d+(?:\.\d+)?|(?<![\w.])\.\d+)
    | \b(?:(?P<count>a|{_SMALL})[-\ ]|(?=half))(?P<part>{"|".join(_PARTS)})s?\b
        (?P<of>(?:\ of)?[-\ ]an?(?=[-\ ](?:{_SCALE}|{_UNIT}))|(?=[-\ ]{_SCALE}))?
    | \b(?:(?P<tens>tens\ of\ )|(?P<hundreds>hundreds\ of\ ))?(?P<magnitude>{_LARGE}|dozen)s\b
    | \b(?P<words>(?:a(?=\ (?:{_LARGE})\ (?:and\ )?(?:{_SMALL}|{_LARGE}))|{_ORDINAL}|(?:{_SMALL})(?:th)?)
        (?:(?:[-\s]|(?<=hundred)\ and\ |(?<=thousand)\ and\ |\ point\ )
        (?:{_ORDINAL}|(?:{_SMALL})(?:th)?|(?:{_LARGE})(?!{_HALF}))\b){{0,12}})(?=\b|fold)
    | (?P<one>\ban?(?=\ (?:{_SCALE}|{_UNIT}))|半(?=[年天个小]))
    | (?P<share>[{_HAN}百千]{{1,3}})分之(?P<shared>[{_HAN}百点]{{1,8}}|\d{{1,9}}(?:\.\d+)?)
    | (?P<han>(?:[几数](?=[十百千万亿])|上(?=[百千万亿]{{1,2}}[人名个家元次户]))?
        [{_HAN}百千万亿][{_HAN}百千万亿几]{{0,20}}(?:点[{_HAN}]{{1,6}})?)
    )""",
    re.ASCII,
)
_PREFIX = re.compile(
    r"""(?x)(?:
      (?P<over>\b(?:over|more\ than|above|at\ least|(?:exceed|top|surpass)\w*)|超过?|逾|破|至少|高于)
      |(?P<under>\b(?:almost|under|less\ than|fewer\ than|below|up\ to|close\ to|near\w*)|近|不[到足])
      |(?P<about>\b(?:about|around|some|roughly|approximately|estimated)|~|约为?))?\s?
    (?:(?P<minus>\bminus\ |negative\ |零下|−|(?<=[ (:])(?<![\d%\n]\ )[-–]) | (?P<dash>[-－负]))?
    (?:(?P<currency>(?:\b(?:us|hk|[ac]))?\$|[£€¥₹₽₩]|\b(?:usd|gbp|eur|cny|rmb|jpy|inr|chf|rs\.?))\ ?
      (?P<inner_minus>[-−])?)?\Z""",
    re.ASCII,
)
_SUFFIX = re.compile(
    rf"""(?x)(?:{_HALF})?
    (?:[多余]?[-\s]{{0,2}}(?P<scale>{_SCALE}(?=s?\b)|万亿|[十百千]?[万亿]|[百千](?![米克瓦卡]))s?
      |(?P<letter>[kmbt]|\ m)\b)?(?:{_HALF})?
    (?:[多余+]?[-\s]{{0,6}}(?!成[为立功果员本绩就长都])(?P<unit>{_UNIT})(?:{_HALF})?)?""",
    re.ASCII,
)
# "Fell 3%" and "a 3% drop" may stand for -3%. "Fell to 3%" does not.
_FALL = r"\b(?:f[ae]ll|drop|declin|decreas|deficit|down|los[ste]|shr[aiu]nk|contract|cut|lower|sli[dp]|below)"
_FALL += "|[降跌减亏滑缩]|逆差|赤字"
_FALLS_BY = re.compile(rf"(?:{_FALL})(?:(?!\bto\b|[至到，。;]).)*\Z")
_THEN_FALLS = re.compile(rf"[ 的]?(?:\w+ )?(?:{_FALL})")
# A dash in Chinese is a minus in 气温-12度 and 为负3%, and none in 歼-20, 3%-5% and 肩负25项.
_BEFORE_A_MINUS = re.compile("[为至到是温长率低幅速，：]")
_MORE = re.compile(r"[多余+]|以上|[- ]plus")
_RANGE = re.compile(r"\s?(?:[-–—~/至到和、]|to|and|or|from|vs|against|,)\s?[$£€]?")
_HEADING = re.compile(
    rf"""(?x)(?:\(|（|单位[:：]|in(?<!\win)(?=\ {_SCALE}s))[^\d()（）\n]{{0,16}}?
    (%|\b{_SCALE}(?=s?\b)|(?<=[$£€])(?:m|bn)\b|[十百千]?[万亿])"""
)
_MEASURE = re.compile(r"[多余]?[个人名位家项条次件起架辆艘座所台套枚倍届批场户种份例处只期]")
_PAIR = re.compile("(?<![〇零一二三四五六七八九])(?:一两|[两二]三|三[四五]|四五|五六|六七|七八|八九)")
_DECADE = re.compile(r"年代|'?s\b")
_YEAR = re.compile(r"(?:1[6-9]|20)\d\d|(?:一九|二[〇零])[〇零一二三四五六七八九]{2}")
_LONGEST = 30


@dataclass(frozen=True, slots=True)
class Quantity:
    """Where a spelling can be read in several ways, as "100m" can, `values` and `units` hold them all."""

    start: int = field(compare=False)
    end: int = field(compare=False)
    values: tuple[float, ...]
    units: tuple[Unit, ...] = (BARE,)
    scale: float = 1
    sign: int = 1  # 0 where the words around it may carry a minus
    step: float = 1  # the place of the last digit that is not a trailing zero
    spread: float = 0  # how far a vague one reaches above its value: "thousands", 三四十, "the 1990s"
    hedge: str = ""  # over, under or about
    exact: bool = False  # a year or a time, which nobody rounds
    claimed: bool = True  # False for "one", "first", 一起: too often no figure to hold against an answer
    parts: tuple["Quantity", ...] = ()  # "12 500" may be 12 and 500


def quantities_in(text: str) -> list[Quantity]:
    """Every quantity in a text that is in lower case."""
    found: list[Quantity] = []
    position = 0
    while match := _NUMBER.search(text, position):
        found += _read(text, match) if len(match[0]) <= _LONGEST or match["words"] else ()
        position = max(match.end(), found[-1].end if found else 0)
    # In "5 to 6 mln" and "from 7 to 7.5 pct", one scale and unit serve both numbers.
    for index, (low, high) in enumerate(pairwise(found)):
        if low.scale == 1 and not low.exact and _RANGE.fullmatch(text, low.end, high.start):
            found[index] = _also(low, high.scale, high.units if low.units == (BARE,) else ())
    # A table gives its scale once, as in "(in millions)" or （亿元）, for the bare figures that follow.
    headings = {match[1]: match.end() for match in reversed([*_HEADING.finditer(text)])}
    for (name, start), (index, quantity) in product(headings.items(), enumerate(found)):
        if quantity.start >= start and text[quantity.end - 1].isdecimal():
            found[index] = _also(found[index], _SCALES.get(name, 1), _UNITS.get(name, ()))
    return found


def _also(quantity: Quantity, scale: float, units: tuple[Unit, ...]) -> Quantity:
    values = (*quantity.values, quantity.values[0] * scale)
    return replace(quantity, values=values, units=quantity.units + units)


def _read(text: str, match: re.Match[str]) -> Iterator[Quantity]:
    start, end = match.span()
    if match["hour"] or match["hour_zh"]:
        yield _clock(match)
    elif match["digits"]:
        yield _digits(text, start, end)
    elif match["below"]:
        fraction = int(match["above"]) / int(match["below"])
        yield _measured(text, start, end, int(match["whole"] or 0) + fraction, decimals=2)
    elif match["part"]:
        share = _english(match["count"] or "a")[0] / _PARTS[match["part"]]
        rough = Quantity(start, end, (100 * share, share), (PERCENT, BARE), step=10, claimed=False)
        yield rough if match["of"] is None else _measured(text, start, end, share)
    elif match["magnitude"]:
        least = _SCALES[match["magnitude"]] * (100 if match["hundreds"] else 10 if match["tens"] else 1)
        yield Quantity(start, end, (least,), sign=0, spread=least * (10 if " " in match[0] else 1000))
    elif match["words"] or match["one"]:
        values = [0.5] if match[0] == "半" else _english(match[0])
        sure = len(values) == 1 and match[0] not in ("first", "second", "third")
        for quantity in (_measured(text, start, end, value) for value in values):
            yield replace(quantity, claimed=sure and (quantity.values[0] > 1 or PERCENT in quantity.units))
    elif match["share"]:
        if (whole := chinese_value(match["share"])) and (part := chinese_value(match["shared"])):
            quantity = _measured(text, start, end, 100 * part / whole)
            yield replace(quantity, end=end, units=(PERCENT,), claimed=whole >= 100)
    elif not match["century"]:
        yield from _han_numeral(text, start, end)


def _measured(text: str, start: int, end: int, value: float, decimals: int = 0) -> Quantity:
    """The number at this place, with the hedge, sign, currency, scale and unit that stand around it."""
    prefix, suffix = _PREFIX.search(text, max(0, start - 24), start), _SUFFIX.match(text, end)
    assert prefix and suffix  # every part of them is optional
    if not value % 10 and (decade := _DECADE.match(text, end)):
        return Quantity(start, decade.end(), (value, 1900 + value, 2000 + value), spread=9, exact=True)
    if _YEAR.fullmatch(text, start, end) and suffix[0] in ("", "年") and not prefix["currency"]:
        return Quantity(start, end, (value,), sign=0, exact=True)
    value += 0.5 * bool(re.search(_HALF, suffix[0]))
    scale = _SCALES.get((suffix["scale"] or suffix["letter"] or "").strip(), 1)
    name = re.sub(r"[-\s]", "_", suffix["unit"] or "")
    units = _UNITS.get(prefix["currency"]) or _UNITS.get(name) or _UNITS.get(name[:-1]) or (BARE,)
    values = (value * scale, value) if suffix["letter"] and units == (BARE,) else (value * scale,)
    dash = prefix["dash"] and _BEFORE_A_MINUS.match(text, max(0, prefix.start("dash") - 1))
    falls = _FALLS_BY.search(text, max(0, start - 40), start) or _THEN_FALLS.match(text, suffix.end())
    sign = -1 if prefix["minus"] or prefix["inner_minus"] or dash else 0 if falls or prefix["dash"] else 1
    more = _MORE.search(text, end, suffix.end() + 1) or _MORE.match(text, suffix.end())
    hedge = "over" if more else next((name for name in ("over", "under", "about") if prefix[name]), "")
    whole, _, fraction = f"{value:f}".rstrip("0").partition(".")
    step = 10.0 ** (-(decimals or len(fraction)) or len(whole) - len(whole.rstrip("0")))
    return Quantity(start, suffix.end(), values, units, scale, sign, step * scale, hedge=hedge)


def _digits(text: str, start: int, end: int) -> Quantity:
    written, before = text[start:end], text[max(0, start - 6) : start]
    point = re.search(r"(?:,(?=\d\d?$)|^[^.]*\.)(\d+)$", written)
    decimals = len(point[1]) if point else 0
    quantity = _measured(text, start, end, int(re.sub(r"\D", "", written)) / 10**decimals, decimals)
    if re.search(r"[ ，]|,\d\d?$", written):  # as in "in 2019, 300 people"
        pieces = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?").finditer(text, start, end)
        return replace(quantity, parts=tuple(_digits(text, *piece.span()) for piece in pieces))
    if len(written) == 2 and not point and re.search(r"(?:(?:19|20)\d\d[-–/]|['’]|\bfy ?)\Z", before):
        return replace(quantity, values=(*quantity.values, 1900 + int(written), 2000 + int(written)))
    return replace(quantity, claimed=False) if re.search(r"cov(?:id)?[- ]?\Z", before) else quantity


def _clock(match: re.Match[str]) -> Quantity:
    """A time of day, with the minutes as decimals. Without "p.m." or 下午, it may be in either half."""
    hour = chinese_value(match["hour"] or match["hour_zh"])
    minute = match["minute"] or match["minutes"] or match["minute_zh"] or "0"
    time = (
        hour % 12
        + ({"一刻": 15, "半": 30, "三刻": 45}.get(minute) or chinese_value(minute.lstrip("零"))) / 100
    )
    period = (match["noon"] or match["period"] or "?")[0]
    values = (time + 12,) if period in "p下晚" or 12 < hour < 24 else (time,) if period in "a凌早上" else ()
    return Quantity(*match.span(), values or (time, time + 12), (("clock", 1),), sign=0, exact=True)


def _han_numeral(text: str, start: int, end: int) -> Iterator[Quantity]:
    """三四十 is 30 to 40, 几十 is 10 to 90, and 十几 is 11 to 19."""
    import rjieba

    written = text[start:end]
    low = chinese_value(re.sub("[几数上]", "一", _PAIR.sub(lambda pair: pair[0][0], written)))
    high = chinese_value(re.sub("[几数上]", "九", _PAIR.sub(lambda pair: pair[0][1], written)))
    if not low:
        return
    quantity = _measured(text, start, end, low)
    measure = _MEASURE.match(text, quantity.end)
    counted = measure or quantity.units != (BARE,)
    claimed = (counted and quantity.hedge) if written[0] in "百千万亿" else (counted or low > 20)
    if high > low:
        value, top = quantity.values[0], quantity.values[0] * high / low
        ends = (quantity, replace(quantity, values=(top,))) if _PAIR.search(written) else ()
        quantity = replace(quantity, spread=top * (1 if ends else 10 / 9) - value, parts=ends)
    # A set phrase goes on beyond its numeral, as 三五成群 and 十万火急 do.
    size = (measure.end() if measure else quantity.end) - start
    idiom = len(rjieba.cut(re.sub(r"\W", " ", text[start : start + size + 3]), False)[0]) > max(3, size)
    yield replace(quantity, claimed=bool(claimed) and quantity.values[0] > 1 and not idiom)


@lru_cache(maxsize=4096)
def _english(words: str) -> list[float]:
    digits = alpha2digit(re.sub(r"^an?\b", "one", " ".join(words.replace("-", " ").split())), "en", 0)
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", digits)]


@lru_cache(maxsize=4096)
def chinese_value(numeral: str) -> float:
    """The value of 三百万, 1万2千 or 12, or 0 for what is no numeral."""
    if numeral in _SCALES or numeral.isascii():
        return _SCALES.get(numeral) or float(numeral or 0)
    import cn2an

    try:
        return float(cn2an.cn2an(numeral, "smart"))
    except (ValueError, KeyError, IndexError):
        return 0
