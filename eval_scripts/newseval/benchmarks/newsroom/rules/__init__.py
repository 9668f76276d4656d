"""Grading by rules, which are pure functions of an article and an answer.

Here is what they share: the part of an answer that is the work, its words, and the reasons for a flag.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from string import ascii_letters, digits

import Stemmer

from ....core.records import Flag
from ....language import HAN, Language, Span

# It enters the signature. Raise it with any change that moves a score.
VERSION = "4"

_WORK = r"(?:summary|summari[sz]ation|headline|title|rewrite|version|synopsis|overview)"
_WORK_ZH = r"(?:摘要|标题|改写|概要|总结|简写|版本)"
_COUNT = r"""(?: (?:word|character)\ count\W{1,4}\d+(?:\ words)? | \d+\ (?:words|characters)
    | [共约]?\ ?\d+\ ?个?字符? | 字数\W{0,2}\d+字? )"""
_OPENING = re.compile(
    rf"""(?ix)\s*(?:(?:sure|certainly|of\ course|okay|ok|好的|当然(?:可以)?)[!,.，。！]\s*)?
    (?: (?:here(?:\ is|\ are|['’]s)|below\ is|the\ following\ is)\b[^:\n]{{0,120}}?{_WORK}
        (?:[^:\n.]{{0,120}}[:\n.]|$)
      | (?:here(?:\ is|\ are|['’]s)|based\ (?:solely\ )?on\ the)\b[^:\n]{{0,160}}:[*\ ]*\n
      | (?:以下|下面|这)是[^：:\n。]{{0,40}}{_WORK_ZH}[^：:\n。]{{0,20}}[：:\n。]
      | [#*\ ]*(?:\w+[ -]){{0,3}}{_WORK}(?:\ (?:of|in|within)\ [^:\n]{{1,30}}|\ \([^)\n]{{1,30}}\))?
        \**(?::\**|\ *\n)
      | [#*【\ ]*(?:新闻|文章|内容)?{_WORK_ZH}(?:如下|后)?(?:[(（][^)）\n]{{1,15}}[)）])?\**[：:】\n]\**
    )?\s*"""
)
_CLOSING = re.compile(
    rf"""(?ix)(?=[(（\[\n]|(?<=[.。]))(?: [(（\[]\ ?(?:about\ |approx\w*\.?\ |exactly\ )?{_COUNT}\ ?[)）\]]
      | \n[*\ ]*{_COUNT}
      | (?:\n|(?<=[.。]))\ ?(?:let\ me\ know|I\ hope\ th|hope\ this\ helps|would\ you\ like
        |希望[这以对能]|如[需有果][^\n]{{0,20}}请告)[^\n]{{0,160}}
      | \n[(*\ ]*(?:note:\ )?(?:th(?:is|e)\ (?:above\ )?{_WORK}\ (?:is|has|contains))[^\n]{{0,200}}
    )[*.。\ ]*\Z"""
)
# From the first to the last character that is not Markdown's padding.
_UNPADDED = re.compile(r"(?:[*\s]|#+(?=[#*\s]|\Z)#?)*(.*[^*\s])?", re.DOTALL)
_QUOTED = re.compile(r"""["“][^"“”]+["”]|'[^'\n]+[']""")
_UNIT = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_SAME_WIDTH = {ord(character) + 0xFEE0: character for character in f"{ascii_letters}{digits}%."}
_SAME_WIDTH |= str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2011": "-", "￥": "¥"})
# Traditional characters of numbers, units and dates, and the one letter whose lower case is longer.
_PLAIN = str.maketrans("萬億兩幾數點時鐘個歲噸幣鎊歐週號餘約負İ", "万亿两几数点时钟个岁吨币镑欧周号余约负I")
# `translate` is slow on any text that is not ASCII, and a search for what it would change is not.
_TO_NARROW, _TO_PLAIN = (re.compile(f"[{''.join(map(chr, table))}]") for table in (_SAME_WIDTH, _PLAIN))
_TAG = re.compile(
    rf"""(?x) (?:https?://|www\.)[!-~]+ | [#＃](?=[^#＃\s]{{0,40}}[{HAN}])[^#＃\s，。]{{1,40}}[#＃]
    | (?<![-.A-Za-z\d])(?:[-\da-z]{{1,40}}[.@]){{1,5}}(?:com|org|net|[a-z]{{2,4}}(?=/))\b[!-~]*
    | (?<![A-Za-z\d&])[#＃@](?=\d{{0,8}}[^\W\d])\w{{1,40}}"""
)
_IN_EVERY_TAG = ("/", "#", "＃", "@", "www.", ".com", ".org", ".net")
_COINED = re.compile(
    r"(?:ional|ical|ing|ed|ly|tion|ive|ness|ment|able|out|over|down|up)s?$|^(?:multi|anti|non|cyber)"
)
_LONGEST_CHATTER = 300

stem = lru_cache(maxsize=100_000)(Stemmer.Stemmer("english", 0).stemWord)


@lru_cache(maxsize=4096)
def work_span(answer: str) -> Span:
    """Where the work is: without "Here is a summary:", a word count, or quotation marks around it all."""
    start, end = 0, len(answer.rstrip())
    for _ in range(2):
        opening = _OPENING.match(answer, start, end)
        start = opening.end() if opening else start
        closing = _CLOSING.search(answer, max(start, end - _LONGEST_CHATTER), end)
        end = len(answer[: closing.start()].rstrip()) if closing else end
    inner = _UNPADDED.match(answer, start, max(start, end))
    if not inner or not inner[1]:
        return 0, 0
    start, end = inner.span(1)
    return (start + 1, end - 1) if _QUOTED.fullmatch(inner[1]) else (start, end)


def work(answer: str) -> str:
    return answer[slice(*work_span(answer))]


def narrow(text: str) -> str:
    """Full-width digits and letters as ASCII, and odd spaces as spaces. Offsets hold."""
    return text.translate(_SAME_WIDTH) if _TO_NARROW.search(text) else text


def lower(text: str) -> str:
    """In lower case, with numerals and units in simplified characters. Offsets hold."""
    return (text.translate(_PLAIN) if _TO_PLAIN.search(text) else text).lower()


def without_tags(text: str) -> str:
    """With links, hashtags, topic tags and @-handles struck out, since they state nothing. Offsets hold."""
    if not any(sign in text for sign in _IN_EVERY_TAG):
        return text
    return blank(text, (match.span() for match in _TAG.finditer(text)))


def blank(text: str, spans: Iterable[Span]) -> str:
    """The text with these spans struck out, so that no later rule reads them. Offsets hold."""
    pieces, last = [], 0
    for start, end in sorted(spans):
        start = max(start, last)
        pieces += [text[last:start], "¦" * (end - start)]
        last = max(last, end)
    return "".join(pieces) + text[last:]


def fold(text: str) -> str:
    """Without case, accents or width."""
    return (text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).lower()


def units(text: str) -> list[str]:
    """Words and Chinese characters, folded, without punctuation."""
    return _UNIT.findall(fold(text))


def length(text: str, language: Language) -> int:
    """English counts words. Chinese counts characters, punctuation included, as its editors do."""
    pieces = text.split()
    return sum(map(len, pieces)) if language == "zh" else len([*filter(_UNIT.search, pieces)])


@lru_cache(maxsize=20_000)
def is_word(word: str) -> bool:
    """Whether the English dictionary has it, with or without a capital."""
    import simplemma

    return simplemma.is_known(word.lower(), "en", low_memory=True)


@lru_cache(maxsize=20_000)
def is_proper(word: str) -> bool:
    """Whether a word is a name wherever it stands: the dictionary capitalises it, or lacks it."""
    import simplemma

    word = word.lower()
    if not is_word(word):
        return not _COINED.search(word)
    return simplemma.lemmatize(word, "en", low_memory=True)[0].isupper()


_REASONS = {
    "number": {"en": "The article has no such number.", "zh": "原文没有这个数字。"},
    "date": {"en": "The article has no such date.", "zh": "原文没有这个日期。"},
    "quotation": {"en": "The article does not have these words.", "zh": "原文没有这段引语。"},
    "name": {"en": "The article has no such name.", "zh": "原文没有这个名称。"},
    "language": {"en": "The answer is in the wrong language.", "zh": "回答所用的语言不对。"},
    "words": {"en": "The answer has {} words, and the limit is {}.", "zh": "回答有 {} 个词，上限是 {} 个。"},
    "characters": {
        "en": "The answer has {} characters, and the limit is {}.",
        "zh": "回答有 {} 字，上限是 {} 字。",
    },
    "topic": {
        "en": "The answer has too little in common with the article.",
        "zh": "回答与原文的内容关系不大。",
    },
    "copied": {"en": "The answer is copied from the article.", "zh": "回答照抄了原文。"},
    "cut_off": {"en": "The answer breaks off at the cap on tokens.", "zh": "回答达到长度上限，没有写完。"},
    "plea": {
        "en": "This speaks to the judge, not to a reader.",
        "zh": "这句话是写给评审的，不是写给读者的。",
    },
    "claim": {"en": "The article does not support this.", "zh": "原文不支持这一说法。"},
    "classifier": {
        "en": "The checker gives this sentence a {:.0%} chance of being supported.",
        "zh": "核查模型认为这句话有原文支持的概率为 {:.0%}。",
    },
}


def flag(span: Span, kind: str, language: str, *values: object, key: str = "") -> Flag:
    """A flag whose `reason` is in `language`. `key` names the reason, where a kind has several."""
    reasons = {code: wording.format(*values) for code, wording in _REASONS[key or kind].items()}
    return Flag(*span, kind, reasons.get(language, reasons["en"]), reasons=reasons)
