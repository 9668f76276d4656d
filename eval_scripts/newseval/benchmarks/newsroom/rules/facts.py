"""`facts`: the numbers, dates, quotations and names that an answer invents. In doubt, it is silent."""

import html
import math
import re
from bisect import bisect, bisect_left
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain, combinations, groupby, pairwise, product

from ....core.records import Flag
from ....language import ARTICLES_KEPT, HAN, Span, language_of
from . import blank, flag, fold, is_proper, is_word, lower, narrow, stem, units, without_tags, work_span
from .numbers import Quantity, chinese_value, quantities_in

Date = tuple[str, int, int]  # the unit, the value, and the month of a day where it is stated

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_QUARTERS = {"fir": 1, "sec": 2, "thi": 3, "fou": 4, "fin": 4}
_MONTH = r"(?:(?:jan|febr)uary|march|april|may|june|july|august|(?:septem|octo|novem|decem)ber|sept|{})\b"
_MONTH = _MONTH.format("|".join(_MONTHS))
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b(?![.,:/]\d|\s?(?:%|pct|per|mln|[mb]illion))"
_DAYS = rf"{_DAY}(?:(?:\s?(?:[-–&]|to|and|through)\s?|,\s(?=\d\d?(?:[,;)]|\sand))){_DAY}){{0,5}}"
_NUMERAL = r"(?:\d\d?|[一二三]?十[一二三四五六七八九]?|[一二三四五六七八九])"
_DATE = re.compile(
    rf"""(?x)(?=[\d第星周礼一二三四五六七八九十]|\b(?:q|{"|".join((*_MONTHS, *_WEEKDAYS, *_QUARTERS))}))(?:
    \b(?:
      (?P<year>\d{{4}})[-/](?P<iso_month>1[012]|0?[1-9])[-/](?P<iso_day>[0-3]?\d)\b
    | (?P<either>[0-3]?\d)/(?P<other>[0-3]?\d)(?=/\d\d)
    | (?P<days_before>{_DAYS})\s(?:of\s)?(?P<month_after>{_MONTH})(?!\.?\s{_DAY})
    | (?P<month>{_MONTH})(?:\.?\s{{1,2}}(?:the\s)?(?P<days>{_DAYS}))?
    | (?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day)
    | (?P<short_day>mon|tues?|wed|thu(?:rs)?|fri|sat|sun)[.,]
    | (?P<quarter>(?:first|second|third|fourth|final|[1-4](?:st|nd|rd|th))[-\s](?:quarter|qtr)|q[1-4]\b)
      (?:\s(?:ended\s)?{_MONTH}\s{_DAY})?)
    | (?!(?:(?<=近)|(?<=过去|连续|历时|长达|未来)|(?<=[^此日目之年]前)){_NUMERAL}月(?![份初底\d]))  # a span
      (?<![\d.十])(?P<months_zh>(?:{_NUMERAL}[至到、—~-])?{_NUMERAL})\ ?月份?
      (?:\ ?(?P<days_zh>(?:{_NUMERAL}[至到、—~-])?{_NUMERAL})\ ?[日号])?
    | (?<![\d.十])(?P<day_zh>\d\d?)日
    | (?:星期|周|礼拜)(?P<weekday_zh>[一二三四五六日天])
    | 第?(?P<quarter_zh>[一二三四1-4])季度)""",
    re.ASCII,
)
_BEFORE_A_MONTH = re.compile(r"\b(?:in|since|until|last|next|early|late|mid|between)[-\s]\Z")
_ALSO_WORDS = ("may", "march", "mar", "jan", "august", "sep", "dec")


def dates_in(text: str, cased: str) -> Iterator[tuple[Span, set[Date], bool]]:
    """Each mention in `text`, which is `cased` in lower case, and whether it is sure, as "march" is not."""
    for match in _DATE.finditer(text):
        start, end = match.span()
        months = _values(match["iso_month"] or match["months_zh"] or match["either"])
        days = _values(match["iso_day"] or match["days"] or match["days_before"] or match["days_zh"])
        days += _values(match["day_zh"] or match["other"])
        if name := match["month"] or match["month_after"]:
            months = [_MONTHS.index(name[:3]) + 1]
        dates = {("month", month, 0) for month in months}
        dates |= {("day", day, months[-1] if months else 0) for day in days}
        sure = not match["either"] and not match["short_day"]
        if match["either"]:
            dates |= {("month", days[0], 0), ("day", months[0], days[0])}
        elif match["weekday"] or match["short_day"]:
            dates = {("weekday", _WEEKDAYS.index(match[0][:3]), 0)}
        elif match["weekday_zh"]:
            dates = {("weekday", min("一二三四五六日天".index(match["weekday_zh"]), 6), 0)}
        elif match["quarter"] or match["quarter_zh"]:
            dates = {("quarter", _QUARTERS.get(match[0][:3]) or _values(match[0])[0], 0)}
        elif name in _ALSO_WORDS and not days:
            placed = cased[start].isupper() and _BEFORE_A_MONTH.search(text, max(0, start - 8), start)
            sure = bool(placed) or text[end + 1 : end + 5].isdecimal()
        if sure or cased[start:end] != "may" or cased.islower():
            yield (match.end("year") if match["year"] else start, end), dates, sure


def has_dates(dates: set[Date], sources: set[Date]) -> bool:
    # A table of results often names no quarter, and leaves that to its heading.
    quarters = any(unit == "quarter" for unit, _, _ in sources)
    known = sources | {(unit, value, 0) for unit, value, _ in sources}
    return all((*date[:2], 0) in sources or (date[0] == "quarter" and not quarters) for date in dates - known)


def _values(written: str | None) -> list[int]:
    return [int(chinese_value(numeral)) for numeral in re.findall(_NUMERAL, written or "", re.ASCII)]


_QUOTED = re.compile(
    rf"""(?x)(?=[“「『«"'‘])(?: “([^“”]{{1,2000}})” | [「『«]([^「」『』«»]{{1,2000}})[」』»]
    | (?:“|(?<![A-Za-z\d])")((?!\s)(?:[^"“”]|“[^"“”]{{1,200}}”){{1,2000}})["”]
    | (?<![^\s(:{HAN}：，])['‘](?![\ds]\b|\d\d)((?:[^'‘’\n]|(?<=\w)['’](?=[a-z])){{1,600}})['’](?![A-Za-z])
    )"""
)
_TOKEN = re.compile(rf"[{HAN}]|[^\W_{HAN}]+|[,;:.!?]")
_ELLIPSIS = re.compile(r"\. ?\. ?\.|…+")
# The article may break a quotation to name the speaker, and an answer may mark an insertion.
_BREAK = re.compile(r"\[[^\]]{0,80}\]|[,.;:!?—，。；：！？]")
_SPEECH = re.compile(r"(?:[说称道]|表示|指出|强调|\b(?:said|says|as|call\w*(?: \w+){1,3}))[ ：:，,]*.\Z")
_UNSAID = frozenset(("a", "an", "the", "s", "is"))
_IN_FULL = {"won't": "will not", "can't": "can not", "cannot": "can not", "anymore": "any more"}
_IN_FULL |= {"n't": " not", "'re": " are", "'ve": " have", "'ll": " will", "'m": " am", "。": "."}
_CONTRACTION = re.compile("|".join(_IN_FULL))
# Quotation marks also go around a term or a figure of speech, as in “开门红”.
_TERM_WORDS, _TERM_CHARACTERS = 2, 5


@lru_cache(maxsize=4 * ARTICLES_KEPT)
def _wording(text: str, punctuated: bool = False) -> str:
    """The words in order, each between spaces, without their case and endings."""
    tokens = _TOKEN.findall(_CONTRACTION.sub(lambda match: _IN_FULL[match[0]], fold(text).replace("’", "'")))
    kept = (token for token in tokens if token not in _UNSAID and (punctuated or token.isalnum()))
    return "".join(f" {stem(token)}" for token in kept) + " "


def missing_quotations(answer: str, article: str) -> Iterator[Span]:
    for match in _QUOTED.finditer(answer):
        start, end = match.span(match.lastindex or 0)
        if not _has(article, answer[start:end], bool(_SPEECH.search(answer, max(0, start - 40), start))):
            yield start, end


def _has(article: str, quoted: str, reported: bool) -> bool:
    """`reported` says that the words follow a verb of speech."""
    source, words, chinese = _wording(article), _wording(quoted).split(), re.search(f"[{HAN}]", quoted)
    term = len(words) <= (_TERM_CHARACTERS if chinese else _TERM_WORDS)
    if term and (not reported or (not chinese and all(f" {word} " in source for word in words))):
        return True
    passages = [[*filter(str.strip, map(_wording, _BREAK.split(part)))] for part in _ELLIPSIS.split(quoted)]
    joins = all(_joins(article, left[-1], right[0]) for left, right in pairwise(filter(None, passages)))
    return _wording(quoted) in source or (joins and all(piece in source for piece in chain(*passages)))


def _joins(article: str, left: str, right: str) -> bool:
    """Whether an ellipsis may join these: at a clause's edge, or within a sentence if it hides no "not"."""
    within = rf"{left}(?:(?!not? |never |[不没未.!?])\S+ ){{0,80}}{right[1:]}"
    in_order = _wording(article).find(left) <= _wording(article).rfind(right)
    return in_order and bool(re.search(rf"{left}\W|\W{right}|{within}", _wording(article, True)))


# English names are found by their capitals.
_CAPITALISED = rf"(?:(?:[A-Z]\.){{2,}}|[A-ZÀ-ÖØ-Þ][^\W\d_{HAN}]*(?:['’](?!s\b)[^\W\d_{HAN}]{{3,}})?)"
_RUN = re.compile(rf"(?=[A-ZÀ-Þ])(?<![^\W_{HAN}]){_CAPITALISED}(?:(?<!\.)[ -]{_CAPITALISED}){{0,7}}")
# Each range of Han characters takes a millisecond to compile, so patterns that few drafts need wait for use.
_WORD = rf"(?<![^\W_{HAN}]){_CAPITALISED}"
_CLAUSE_OPENS = re.compile(r"""(?:\A|(?<!\b[MD]r)(?<!\bMs)[.!?:;|\n•¦]|\s[-–]|[—"“‘(]|\s')[\W_]*\Z""")
_SPEAKS = re.compile(r" (?:said|says|told|added)\b")
_ACTS = re.compile(r" (?:has|have|will|[a-z]{3,}ed)\b(?! by)")
_CITED = re.compile(r"\b(?:[Aa]ccording to|said|told)(?: the)? \Z")
_DESCRIBES = re.compile(r"(?:\b(?:[Aa]n?|[Tt]he) |\w-)\Z")
_PEOPLE = re.compile(r"(?:[ice]an|ese|ish|[lqdn]i|ist|ic)s?$|[ao]ns$")
_PLACE_AND_PEOPLE = re.compile(r"(?:[aeoy]|ia|um|e[ny]|al|land)?/(?:[aei]?n|[iv]?ian|[nu]?ese|i|ish|ic|)s?")
_TITLE = re.compile("the|mrs?|ms|dr|prof|jr|sr|st|gen|sen|rep|gov|capt|sgt|lt|col|co|inc|corp|ltd|plc|ceo")
# A country under names that share no stem.
_COUNTRIES_TEXT = """
us,usa,united states,america,american,washington;uk,britain,british,united kingdom,england,english,briton
;france,french;netherlands,dutch,holland;switzerland,swiss;spain,spanish;denmark,danish,dane;wales,welsh
;ireland,irish;poland,polish;finland,finnish;greece,greek;philippines,filipino;soviet,ussr,russia,russian,moscow
;china,chinese,beijing,peking,sino;eu,ec,europe,european;norway,norwegian;saudi arabia,saudi
"""
_COUNTRIES = [group.strip().split(",") for group in _COUNTRIES_TEXT.split(";")]


class Names:
    """An article's words, and the other forms in which an answer may name them."""

    def __init__(self, article: str) -> None:
        self._article = re.sub(r"(?<=\b[A-Za-z])\.(?=[A-Za-z]\b)", "", article)
        words = units(self._article)
        text = f" {' '.join(words)} us "  # "US" is never flagged, so its other names are not
        countries = (group for group in _COUNTRIES if any(f" {name} " in text for name in group))
        self._words = {*words, *(word for group in countries for name in group for word in name.split())}
        self._by_start = {start: [*same] for start, same in groupby(sorted(self._words), lambda one: one[:3])}
        self._pairs = set(re.findall(r"\b(?=([A-Z][a-z]+)\s([A-Z][a-z]+)\b)", article))
        self._acronyms = set(re.findall(r"(?<![A-Za-z])[A-Z]{2,3}", self._article))  # how each begins
        self._lacks, self._mixes = cache(self._is_absent), cache(self._is_mixed)

    @cached_property
    def _initials(self) -> str:
        linked = re.sub(r"\s+(?:(?:of|and|for|on|the)\s+)*", " ", self._article)
        return " ".join(_initials(run) for run in _RUN.findall(linked))

    def missing(self, answer: str) -> Iterator[Span]:
        for line in re.finditer(r"[^\n]+", answer):
            long = re.findall(r"[A-Za-z]{4,}", line[0])
            if len(long) < 2 or sum(word[0].isupper() for word in long) < 0.8 * len(long):
                yield from (run.span() for run in _RUN.finditer(answer, *line.span()) if self._invents(run))
            else:  # Every Word Has A Capital
                words = re.compile(_WORD).finditer(answer, *line.span())
                yield from (word.span() for word in words if self._lacks(word[0]) and _is_name(word[0], True))

    def _invents(self, run: re.Match[str]) -> bool:
        name = _without_titles(run[0])
        lacking = [*filter(self._lacks, name)]
        if not lacking:
            return len(name) > 1 and self._mixes(*name[-2:])
        before = run.string[max(0, run.start() - 20) : run.start() + run[0].index(name[0])]
        after = run.string[run.end() : run.end() + 20]
        opens = bool(_CLAUSE_OPENS.search(before))
        cited = bool(_CITED.search(before) or _SPEAKS.match(after))
        acts = cited or bool(_ACTS.match(after))
        if len(name) > 1:
            spelt_out = any(acronym in _initials(run[0]) for acronym in self._acronyms)
            if spelt_out or (name[-1] not in lacking and name[-1][-1] == "s" and not is_proper(name[-1])):
                return False  # "Federal Aviation Administration" for FAA, "Miami Dolphins" for the Dolphins
            # Ordinary words, as in "Red Cross", are a name only where it does something.
            ordinary = lacking == name and (cited if opens else acts)
            return ordinary or any(_is_name(word, opens and word == name[0]) for word in lacking)
        if name[0].isupper():
            return acts
        if _DESCRIBES.search(before) and is_word(name[0]):
            return False  # "the Fed", "a Hollywood star"
        return _is_name(name[0], opens and not cited) or (cited and not opens and name[0][-1] != "s")

    def _is_absent(self, word: str) -> bool:
        pieces = units(word.replace(".", ""))
        key = "".join(pieces)
        if word.removesuffix("s").isupper() or sum(map(str.isupper, word)) > 2:
            # Two capitals may stand for one word. "New York" is enough for NYPD, and "who" is not for WHO.
            begun = key[:2].upper() in self._initials or key[:3].upper() in self._acronyms
            if len(key) < 3 or begun or key.title() in self._article:
                return False
            return key not in self._words or (is_word(key) and not self._article.islower())
        if self._words.issuperset(pieces):
            return False
        alike = self._by_start.get(key[:3], ())
        return not any(stem(key) == stem(other) or _related(key, other) for other in alike)

    def _is_mixed(self, first: str, last: str) -> bool:
        """Whether one person's first name is joined to another's surname."""
        sharing = [[pair for pair in self._pairs if pair[n] == name] for n, name in enumerate((first, last))]
        if (first, last) in self._pairs or not all(sharing):
            return False
        if re.search(rf"(?i)\b{first}\W+(?:\w+\W+){{0,2}}{last}\b", self._article):
            return False
        return all(any(all(map(_is_name, pair)) for pair in pairs) for pairs in sharing)


@lru_cache(maxsize=20_000)
def _without_titles(name: str) -> list[str]:
    return [word for word in re.split("[ -]", name) if not _TITLE.fullmatch(word.lower())]


def _initials(name: str) -> str:
    return "".join(re.findall(r"(?<![^\s.-])[A-Z]", name))


def _is_name(word: str, opens: bool = False) -> bool:
    """Whether it surely is one. `opens` says that its capital is no evidence, as at a sentence's start."""
    if word.removesuffix("s").isupper() or _TITLE.fullmatch(word.lower()) or not is_proper(word):
        return False
    if is_word(word):
        return not _PEOPLE.search(word)
    # The dictionary lacks many compounds, such as "airstrikes".
    cuts = range(3, min(len(word) - 3, 20))
    return not opens or not any(is_word(word[:cut]) and is_word(word[cut:]) for cut in cuts)


def _related(word: str, other: str) -> bool:
    """Chile and Chilean, Italy and Italian, Fed and Federal, California and Calif."""
    shared = sum(word[:size] == other[:size] for size in range(1, min(len(word), len(other)) + 1))
    if shared == len(word):
        return is_proper(other) or not is_proper(word)
    if shared == len(other) > 4 and not is_proper(other):
        return True
    endings = product((shared, shared - 1), ((word, other), (other, word)))
    return shared > 3 and any(_PLACE_AND_PEOPLE.fullmatch(f"{a[cut:]}/{b[cut:]}") for cut, (a, b) in endings)


# Chinese has no capitals, and the tagger alone takes many ordinary words for names. So a name also needs a
# family name, the characters that spell foreign sounds, an ending such as 公司, or a name's place.
_SURE_SURNAMES = "王李张刘陈杨赵吴徐孙朱胡郭郑梁宋唐韩邓冯曹彭肖董潘袁蔡蒋杜魏吕卢姚沈姜崔谭汪廖韦贾邹孟秦"
_SURNAMES = _SURE_SURNAMES + "邱侯尹薛闫郝龚邵覃周何黄马林罗高谢许曾田余于叶程苏丁任钟陆范石金夏付方熊"
_SURNAMES += "白江段雷龙黎史陶贺毛顾万武钱戴严莫孔汤康乔赖习欧司诸"
_SOUNDS = frozenset(
    "阿埃艾奥巴拜贝比彼波伯布茨达德登迪蒂顿多尔菲夫弗福格戈哈赫霍基加杰卡凯科克库拉莱兰勒雷里利林卢鲁伦罗洛马玛迈麦曼梅蒙米密姆穆莫纳娜内尼涅诺帕佩普奇乔萨塞森沙什史斯索塔泰坦特托瓦威韦维沃乌西希逊雅亚耶伊约泽扎兹"
)
_ROLE = "主席|总理|总统|首相|[部省市县局院校厅司州外防事]长|书记|主任|经理|教授|专家|记者|[言责]人|大使|代表"
_SAYS = "表示|指出|强调|介绍|认为|透露|说|称|会见|出席|主持"
_PERSON = rf"(?:(?<![{HAN}])|(?<=[据和与同])|{_ROLE})([{_SURNAMES}][{HAN}]{{1,2}}?)(?={_SAYS})"
_BODY = re.compile("公司|集团|大学|学院|银行|医院|联合国|..[省市县州]$|...(?:[会部局社院所队]|组织)$")
_LANDSCAPE = "国区市城镇村乡原洋海山河湖江部境地方外下上中"


def missing_chinese_names(answer: str, article: str) -> Iterator[Span]:
    import rjieba

    for title in re.finditer(r"《([^《》]{1,80})》", answer):
        if not _abbreviates(title[1], article):
            yield title.span(1)
    for clause in re.finditer(f"[{HAN}]{{2,200}}", answer):
        tagged, end = rjieba.tag(clause[0]), clause.start()
        for word, tag in tagged:
            start, end = end, end + len(word)
            named = len(word) > 1 and tag.startswith(("nr", "ns", "nt", "nz")) and word not in article
            if named and _invents(word, tag, answer[:start][-2:], answer[end : end + 2], article):
                yield start, end
        for person in re.compile(_PERSON).finditer(answer, *clause.span()):
            tags = (tag for word, tag in tagged if word in (person[1], person[1][:2], person[1][1:]))
            if all(tag.startswith("nr") for tag in tags) and person[1][:2] not in article:
                yield person.span(1)


def _invents(word: str, tag: str, before: str, after: str, article: str) -> bool:
    foreign = 2 * sum(character in _SOUNDS for character in word) > len(word)
    speaks, body = bool(re.match(_SAYS, after)), _BODY.search(word) or _BODY.match(after)
    # 俄方 and 在京 name a place by one character, and 巴伊 joins two such.
    short = re.search(f"{word[0]}[方军媒]|[中访]{word[0]}|[在赴来抵]{word[1:]}", article)
    if len(word) == 2 and not body:
        placed = tag == "ns" and word[1] not in _LANDSCAPE and (speaks or before.endswith((*"在于到赴从据",)))
        titled = re.search(f"(?:{_ROLE})$", before) and (foreign or word[0] in _SURE_SURNAMES)
        sure = placed or titled or (foreign and speaks) or re.match("[美英法德韩泰]国|日本", word)
        return bool(sure) and not short and not set(word) <= set(article) - set("国本")
    if tag.startswith("nr"):
        chinese = len(word) == 3 and word[0] in _SURE_SURNAMES
        return word[:2] not in article and (chinese or ((foreign or speaks) and word[1:] not in article))
    known = (foreign and short) or _abbreviates(word, article) or word[:2] in article
    return bool(body or (tag == "ns" and foreign)) and not known


def _abbreviates(name: str, article: str) -> bool:
    """Whether its characters stand close together and in order in the article, as 发改委 in 发展改革委."""
    characters = re.findall(r"\w", name)[:30]
    for first in re.finditer(characters[0], article) if characters else ():
        rest = iter(article[first.start() : first.start() + 4 * len(characters)])
        if all(character in rest for character in characters):
            return True
    return not characters


_LIST_NUMBER = re.compile(r"(?m)^[ *#]*(?:\d{1,2}[.)、](?!\d)|[(（]\d{1,2}[)）])|[(（]\d[)）]")
_PIECE = re.compile(rf"[{HAN}]|[^\s{HAN}]+")
# Words that imply a number. They support an answer's number, and are never held against an answer.
_IMPLIED: dict[float, str] = {2: r"\b(?:both|pair|couple|twice|doubl|twin|duo)|双|翻[番倍]", 4: "quadrupl"}
_IMPLIED |= {3: r"\b(?:tripl|trebl|trio)", 6: r"\bhalf|半", 50: r"\bhal[fv]|半"}
_IMPLIED |= {10: "decade", 100: "centur|doubled"}
_NOUN = re.compile(r"[-\s]*([a-z]{1,4}|\w\w?)")
_THEN_A_LIST = re.compile(r"(?: [a-z-]+){0,5}\**\s?[:(—]")


class _Article:
    def __init__(self, text: str) -> None:
        self.text = narrow(html.unescape(text))
        self.lower = lower(self.text)
        self.language = language_of(text)
        self.pieces = f" {' '.join(_PIECE.findall(narrow(text)))} "
        mentions = [*dates_in(self.lower, self.text)]
        self.dates = {date for _, dates, _ in mentions for date in dates}
        found = quantities_in(blank(self.lower, (span for span, _, sure in mentions if sure)))
        self.quantities = [quantity for whole in found for quantity in (whole, *whole.parts)]
        self.names = Names(self.text)
        self.states = cache(self._states)

    def _states(self, quantity: Quantity) -> bool:
        if any(_renders(quantity, source) for source in self.quantities):
            return True
        words = quantity.units[0][0] in ("", "percent", "seconds") and _IMPLIED.get(quantity.values[0])
        in_parts = quantity.parts and all(map(self.states, quantity.parts))
        return bool(in_parts or (words and re.search(words, self.lower)))


_article = lru_cache(maxsize=ARTICLES_KEPT)(_Article)


def invented(article: str, answer: str) -> list[Flag]:
    """What the answer states and the article lacks, in order. No two flags overlap."""
    source = _article(article)
    start, end = work_span(answer)
    text = narrow(answer[start:end])
    lacking = sorted(_lacking(text, source), key=lambda found: (found[0][0], -found[0][1]))
    pieces = [*_PIECE.finditer(text)] if lacking else []
    starts = [piece.start() for piece in pieces]
    flags: list[Flag] = []
    for (left, right), kind in lacking:
        # What the article has word for word, with the three words on either side, is never flagged.
        around = pieces[max(0, bisect(starts, left) - 4) : bisect_left(starts, right) + 3]
        copied = f" {' '.join(piece[0] for piece in around)} " in source.pieces
        if not copied and (not flags or start + left >= flags[-1].end):
            flags.append(flag((start + left, start + right), kind, source.language))
    return flags


def _lacking(text: str, article: _Article) -> Iterator[tuple[Span, str]]:
    """The span and the kind of each invention. Dates are struck out before numbers and names are read."""
    yield from ((span, "quotation") for span in missing_quotations(text, article.text))
    text = without_tags(blank(text, (match.span() for match in _LIST_NUMBER.finditer(text))))
    mentions = [*dates_in(lower(text), text)]
    lacking = (span for span, dates, sure in mentions if sure and not has_dates(dates, article.dates))
    yield from ((span, "date") for span in lacking)
    text = blank(text, (span for span, _, _ in mentions))
    yield from ((span, "number") for span in _missing_quantities(lower(text), article))
    yield from ((span, "name") for span in article.names.missing(text))
    if article.language == "zh":
        yield from ((span, "name") for span in missing_chinese_names(text, article.text))


def _missing_quantities(text: str, article: _Article) -> Iterator[Span]:
    found = quantities_in(text)
    for index, quantity in enumerate(found):
        if quantity.claimed and not article.states(quantity) and not _may_be_counted(quantity, text, article):
            # A sum or a difference stands beside its terms: "84 aboard (75 passengers, 9 crew)".
            beside = filter(article.states, found[max(0, index - 2) : index + 3])
            terms = [term.values[0] for term in beside if term.claimed and term.units == quantity.units]
            results = (result for a, b in combinations(terms, 2) for result in (a + b, abs(a - b)))
            if not any(math.isclose(quantity.values[0], result) for result in results):
                yield quantity.start, quantity.end


def _renders(quantity: Quantity, source: Quantity) -> bool:
    """Whether it is `source`, in another spelling or unit, or honestly rounded."""
    readings = [*product(quantity.values, source.values)] if quantity.sign * source.sign >= 0 else []
    for (measure, size), (other_measure, other_size) in product(quantity.units, source.units):
        # A bare number may be of any unit, but is no percentage.
        measures = {measure, other_measure}
        if len(measures) == 1 or ("" in measures and "percent" not in measures):
            ratio = other_size / size if len(measures) == 1 else 1
            if any(_rounds(quantity, value, source, other, ratio) for value, other in readings):
                return True
    return False


def _rounds(quantity: Quantity, value: float, source: Quantity, other: float, ratio: float) -> bool:
    """Whether one reading of `quantity` is fair to one of `source`, whose unit is `ratio` times as large."""
    other *= ratio
    gap, step = other - value, quantity.step
    if math.isclose(value, other):
        return True
    if quantity.spread:
        return -source.spread <= gap <= quantity.spread and (quantity.exact or not source.exact)
    if quantity.exact or source.exact or source.spread or not other:
        return False
    error = abs(gap) / other
    if quantity.hedge == "over":
        return gap > 0 and (error <= 0.05 or (gap < step and error <= 0.3))
    if quantity.hedge:
        return error <= 0.15 and (0 < -gap <= step if quantity.hedge == "under" else abs(gap) <= step / 2)
    if other < 1000 and source.step >= 1 and ratio == 1:
        return False  # a small count is exact: 50 dead is no rounding of 48
    return (abs(gap) <= step * 0.500001 and error <= 0.05) or (0 < gap < step * 0.99 and error <= 0.01)


def _may_be_counted(quantity: Quantity, text: str, article: _Article) -> bool:
    """Whether "two passengers" or "three towns: …" may be the writer's count, of what the article lists."""
    written = text[quantity.start : quantity.end]
    listed = quantity.values[0] <= 10 and written[0].isalpha() and _THEN_A_LIST.match(text, quantity.end)
    if not listed and written not in ("two", "两"):
        return False
    noun = _NOUN.match(text, quantity.end)
    counts = (source for source in article.quantities if source.claimed and source.values[0] <= 20)
    return not noun or not any(noun[1] in article.lower[count.end : count.end + 12] for count in counts)
