"""What the rules flag, and what they must leave alone."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archive import breaches
from newseval.benchmarks.newsroom.rules import work
from newseval.benchmarks.newsroom.rules.facts import invented
from perf import planted

CASES = [*map(json.loads, Path(__file__).with_name("rule_cases.jsonl").read_bytes().splitlines())]
ENGLISH = (
    "Corvane Mills said on March 3 that it will spend 2.5 mln dlrs on five new looms, "
    "raising output by 40 pct. "
    'Chairman Tobias Wrenfield said: "We are not going to close the works." It employs 12,340 people in the '
    "United States, and the FDA and LGBT groups have backed the plan, which takes 5½ years."
)
CHINESE = (
    "禾川食品3月5日宣布，将投资三百万元新建12条生产线，产量提高百分之四十。"
    "董事长王静岚说：“今年不会涨价，也不会裁员。”"
)


@pytest.mark.parametrize(
    "article, answer",
    [
        (ENGLISH, "Corvane will spend $2,500,000 on 5 looms, and output will rise 40%."),
        (ENGLISH, "The mill, with about 12,000 staff in the U.S., will spend $2.5 million."),
        (ENGLISH, "Corvane Mills To Buy New Looms And Lift Output"),
        (ENGLISH, "Here is a 60-word summary:\n\nWrenfield said “we aren't going to close the works.”"),
        (
            ENGLISH,
            "1. The Food and Drug Administration and LGBTQ groups agree.\n2. It takes five and a half years.",
        ),
        (CHINESE, "禾川食品投资300万元建十二条生产线，产量提高40%。"),
        (CHINESE, "以下是100字以内的摘要：王静岚表示“今年不会涨价”。"),
    ],
)
def test_the_same_fact_in_another_form_is_no_invention(article, answer):
    assert invented(article, answer) == []


@pytest.mark.parametrize(
    "article, answer, kind, text",
    [
        (ENGLISH, "Corvane will spend $2.5 billion.", "number", "2.5 billion"),
        (ENGLISH, "Corvane will buy six looms.", "number", "six"),
        (ENGLISH, "Corvane spoke on April 3.", "date", "April 3"),
        (
            ENGLISH,
            'He said: "We may have to close the works."',
            "quotation",
            "We may have to close the works.",
        ),
        (ENGLISH, "The plan is backed by Margaret Okafor.", "name", "Margaret Okafor"),
        (CHINESE, "禾川食品将投资三千万元。", "number", "三千万元"),
        (CHINESE, "王静岚说：“明年一定会大幅涨价。”", "quotation", "明年一定会大幅涨价。"),
        (CHINESE, "董事长李建国表示不会裁员。", "name", "李建国"),
    ],
)
def test_an_invention_is_flagged_where_it_stands(article, answer, kind, text):
    [flag] = invented(article, answer)
    assert (flag.kind, answer[flag.start : flag.end]) == (kind, text)


PIECES = st.lists(
    st.sampled_from([*ENGLISH.split(), *CHINESE, "\n", "İ", "１２", "…", "'", "half", "1/0", "'.4"]),
    max_size=40,
)


@given(PIECES.map(" ".join) | st.text(), st.sampled_from([ENGLISH, CHINESE]))
def test_flags_lie_within_the_answer_and_never_overlap(answer, article):
    bounds = [bound for flag in invented(article, answer) for bound in (flag.start, flag.end)]
    assert [0, *bounds, len(answer)] == sorted([0, *bounds, len(answer)])


@given(st.integers(13, 10**9), st.sampled_from(["{}", "{:,}"]), st.sampled_from(["{}", "{:,}"]))
def test_a_number_is_itself_in_either_spelling_and_not_its_triple(number, ours, theirs):
    article = f"The fund paid {theirs.format(number)} dollars to growers."
    assert not invented(article, f"Growers got {ours.format(number)} dollars.")
    assert invented(article, f"Growers got {ours.format(3 * number)} dollars.")


def flagged(article, answer):
    return [answer[flag.start : flag.end] for flag in invented(article, answer)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_a_hard_case(case):
    assert (not flagged(case["article"], case["answer"])) == case["passes"]


def test_the_end_of_a_word_is_no_hedge_and_no_minus():
    article = "Sales were $5.16 million. Police held 52 buses at gate 7."
    assert flagged(article, "It had turnover $5.2 million, and buses waited at terminus 7.") == []
    assert (
        flagged(article, "Police stopped 50 buses.") == flagged(article, "They recover 50 buses.") == ["50"]
    )
    assert flagged(article, "Police held over 50 buses.") == []


def test_a_half_needs_no_article_and_an_acronym_may_have_a_small_letter():
    article = "The American Pharmacists Association meets every five and half years."
    assert flagged(article, "Every 5.5 years, APhA meets.") == []
    assert flagged(article, "Every 5 years, it meets.") == ["5 years"]


def pairs(table):
    return [
        tuple(pair.strip().split(" = ")) for line in table.strip().splitlines() for pair in line.split("|")
    ]


def about(ours, theirs):
    """What is flagged when the article gives one quantity and the answer another, in other words."""
    if re.search("[一-鿿]", ours + theirs):
        return flagged(f"市里的报告显示，这个数字为{ours}，各方都在关注。", f"报告给出的结果是{theirs}。")
    return flagged(f"The report put the figure at {ours}, the office said.", f"It came to {theirs} in all.")


SAME = """
$500,000 = half a million dollars | 250,000 = a quarter of a million | 2 lakh crore = 2 trillion
750 million = three quarters of a billion | 2.5 billion = two and a half billion | 24 = two dozen
1.5 billion = a billion and a half | 18 months = a year and a half | 30 minutes = half an hour
2,500 = two thousand five hundred | 120 = a hundred and twenty | 2 tonnes = 2,000 kg
Rs 45 crore = 450 million rupees | 1,50,000 = 1.5 lakh | 1.234.567 = 1,234,567 | 12'500 = 12,500
1 234,5 tonnes = 1,234.5 tonnes | 3,5 million euros = €3.5m | £40m = 40 million pounds | US$5bn = $5 billion
58 cts = $0.58 | 25 basis points = 0.25 percentage points | 5 km = 5,000 metres | 5 kilometres = 5 kilometers
10 miles = 16 km | 24 months = two years | 100m = 100 metres | 5 to 6 mln dlrs = $5 million
-12 degrees = minus 12 degrees | −3.5% = a 3.5% drop | 12 degrees below zero = -12°C | -$4m = a loss of $4m
14:30 = 2:30 p.m. | 1500 GMT = 3pm | 19:00 = 7 o'clock | the 1990s = the '90s | 1994 = the 1990s
45,000 = tens of thousands | (in millions) 12.5 = 12.5 million | ($bn) 4.2 = $4.2 billion | (%) 4.2 = 4.2%
2023-24 = 2024 | 35万人 = 三四十万人 | 三四十万人 = 30万至40万人 | 52万人 = 数十万人 | 15人 = 十几人
3億元 = 三亿元 | 1.5万元 = 一万五千元 | 20:15 = 晚上八点一刻 | 上午九点 = 9:00 | 14时30分 = 下午两点半
14:00 = 2点 | 1980年代 = 20世纪80年代 | 零下5度 = -5℃ | -3% = 下降3% | 9800人 = 近万人 | 1.2万人 = 上万人
2.5小时 = 两个半小时 | 6个月 = 半年 | 3公里 = 3000米 | 40% = 四成 | 单位：万元 350 = 350万元
"""
OTHER = """
-3.5% = 3.5% | 4 degrees = minus 4 degrees | -$4m = $4m | €40 million = £40 million | 40 yuan = 40 yen
HK$5bn = US$5bn | 5 km = 5 miles | 12 kg = 12 tonnes | 24 months = 24 years | 30°C = 30°F | 5 MW = 5 GW
3% = 3 percentage points | 40 people = 40% | 58 cents = $58 | 45 lakh = 45 crore | £40m = £40bn | 4,7% = 47%
13,500 = 12 500 | $50,000 = half a million dollars | 9 a.m. = 9 p.m. | 14:30 = 3:30 pm | the 1980s = the 1990s
800 = thousands | 4,000 = hundreds of thousands | 48 dead = 50 dead | 800人 = 上万人 | 800人 = 近万人
3亿元 = 3亿美元 | 5公里 = 5米 | 5吨 = 5公斤 | 零下5度 = 5度 | -3% = 3% | 3% = 3个百分点 | 3萬元 = 3億元
500人 = 七八千人 | 800人 = 数万人 | 8人 = 十几人 | 14:30 = 上午2点半 | 1980年代 = 九十年代 | 3个月 = 3年
"""


@pytest.mark.parametrize("ours, theirs", pairs(SAME))
def test_another_spelling_of_a_quantity_passes(ours, theirs):
    assert about(ours, theirs) == []


@pytest.mark.parametrize("ours, theirs", pairs(OTHER))
def test_another_sign_scale_or_unit_is_flagged(ours, theirs):
    assert about(ours, theirs)


CITY = (
    "New York police and the Federal Reserve briefed Congress on Monday. Half of those asked in Britain "
    "backed Mayor Okoro, De'Von Achane and the Dolphins. \"We will not close the old depot, and we will "
    'protect the night buses," Okoro said. Sarah Lindqvist and Tobias Wrenfield agreed.'
)
TALKS = "巴基斯坦和伊朗的代表在京举行会谈。火灾影响了周边的海湾，其中四成已经恢复，各地游客前来赏花。"


@pytest.mark.parametrize(
    "article, answer",
    [
        (CITY, "Almost half of Britons back the mayor, and the US is watching."),
        (CITY, "Congressional leaders heard from the Fed, and the NYPD said little."),
        (CITY, "Airstrikes were not on the agenda of Kurdish, Italian or Democratic leaders."),
        (CITY, "**Key Takeaways:** The Miami Dolphins kept De'Von Achane, whose DNA is on TV."),
        (CITY, "Unions Call For March As Mayor May Close Depot"),
        (CITY, 'Okoro said: "We will not close the old depot ... we will protect the night buses."'),
        (CITY, 'Okoro said: "We will not close the ... depot." Critics fear a "ghost town".'),
        (CITY, "Okoro named three priorities: the depot, the buses and the police."),
        (TALKS, "巴伊代表在北京会谈，火灾波及周边，海湾中约四成已恢复。"),
        (TALKS, "情况十万火急，游客从四面八方赶来，在山区欢度新春，高质量完成会谈。"),
    ],
)
def test_what_is_in_doubt_passes(article, answer):
    assert flagged(article, answer) == []


@pytest.mark.parametrize(
    "article, answer, text",
    [
        (CITY, "Mayor Daniel Okoro spoke.", "Mayor Daniel Okoro"),
        (CITY, "The plan is backed by Sarah Wrenfield.", "Sarah Wrenfield"),
        (CITY, "The depot is safe, according to the Red Cross.", "Red Cross"),
        (CITY, "The mayor flew to Norway.", "Norway"),
        (CITY, "UNESCO praised the depot.", "UNESCO"),
        (CITY, "Police briefed Congress in March.", "March"),
        (CITY, 'Okoro said: "We will ... close the old depot."', "We will ... close the old depot."),
        (CITY, 'Okoro said: "The depot is a disgrace” on Monday.', "The depot is a disgrace"),
        (CITY, 'Okoro called the depot "a disgrace".', "a disgrace"),
        (TALKS, "双方代表在洛阳举行会谈。", "洛阳"),
        (TALKS, "美国参加了会谈。", "美国"),
    ],
)
def test_what_is_sure_is_flagged(article, answer, text):
    assert flagged(article, answer) == [text]


@pytest.mark.parametrize(
    "article, post",
    [
        (
            CITY,
            "#Breaking Okoro keeps the depot #SaveOurBuses #Transit2031 #Denver @Jakarta_Post https://t.co/X9z77",
        ),
        (CITY, "Okoro keeps the depot: example.org/2031/05/17/transit-budget-vote-live-updates-analysis"),
        (TALKS, "#李建国看世界# #2031春日好去处#火灾影响周边海湾 @王晓明工作室 https://t.cn/A6x77"),
    ],
)
def test_tags_and_links_are_neither_invented_nor_off_the_topic(article, post):
    assert flagged(article, post) == []
    assert breaches(article, work(post), "zh" if article is TALKS else "en", None) == {}


def test_tags_hide_no_invention_and_are_no_topic():
    assert flagged(TALKS, "#会谈#火灾影响77个海湾，详见https://t.cn/A6x，共88人") == ["77", "88"]
    assert "topic" in breaches(CITY, "#Okoro #depot #buses", "en", None)


def test_a_flag_has_its_reason_in_both_languages():
    [english], [chinese] = invented(CITY, "It has 77 buses."), invented(TALKS, "共77个海湾。")
    assert english.reasons == chinese.reasons == {"en": english.reason, "zh": chinese.reason}
    [long] = breaches(CITY, "Okoro keeps the depot", "en", 3).values()
    assert long.reasons == {
        "en": "The answer has 4 words, and the limit is 3.",
        "zh": "回答有 4 个词，上限是 3 个。",
    }


ODD_WORDS = """
De'Von O’Neill al-Qaeda McDonald's Ångström İzmir U.S. WHO Jr. said by March may Friday 31 -12 − 4,7% 500 $
£40m million half a and two 14:30 p.m. 1990s '90s " “ ” ' ... . , ( ) &amp; &#8217; #1 @ 1/2
下午 三四十 万 点 半 月 李建国 说 《 》
"""
WORDS = st.lists(st.sampled_from([*ODD_WORDS.split(), *ENGLISH.split()]), min_size=1, max_size=30)


@given(WORDS, st.data())
def test_no_passage_of_the_article_is_flagged(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    passage = words[start : data.draw(st.integers(start + 1, len(words)))]
    assert flagged(" ".join(words), " ".join(passage)) == []


NAME_PARTS = st.from_regex(r"[A-ZÅÉİŁ][a-zéøß]{0,6}(?:['’-][A-Z]?[a-zñ]{1,6})?", fullmatch=True)


@given(st.lists(NAME_PARTS, min_size=1, max_size=3).map(" ".join))
def test_a_name_of_the_article_is_never_flagged_in_a_new_sentence(name):
    assert flagged(f"The club has signed {name} for the season.", f"It is a good deal, {name} said.") == []


def data_set(shared, name):
    return [*map(json.loads, (shared / "data/faithfulness" / f"{name}.jsonl").read_bytes().splitlines())]


def test_few_faithful_texts_are_flagged(shared):
    rows = data_set(shared, "subtle_errors")
    assert (
        sum(bool(invented(row["article"], row[key])) for row in rows for key in ("headline", "summary")) <= 2
    )


def test_few_supported_summaries_of_recent_models_are_flagged(shared):
    rows = data_set(shared, "recent_models")
    texts = [(row["article"], text["text"]) for row in rows for text in row["texts"] if text["supported"]]
    assert sum(bool(invented(*pair)) for pair in texts) <= 0.04 * len(texts)


@pytest.mark.parametrize("language", planted.NEWS)
@pytest.mark.parametrize("error", [planted.number, planted.quotation])
def test_planted_errors_are_caught(shared, language, error):
    made = planted.plantings(error, language, planted.news(shared / "data", language)[:500])
    assert sum(bool(invented(*pair)) for pair in made) >= 0.98 * len(made) > 300
