"""`collect`: feeds as publishers serve them, folders, pages, and an archive that never rewrites the past."""

import gzip
import json
import time
from datetime import date
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newseval.cli import oracle
from newseval.news.articles import load_articles
from newseval.news.markup import html_text
from newseval.news.web import decoded
from publisher import Site, item, rss
from support import Reply, read_lines, write_json

MARCH_1 = "Fri, 01 Mar 2024 23:30:00 -0800"
STORY = "The harbour board voted on Friday to add two night ferries to the island route from June. "


def page(text):
    return (
        "<html><head><title>Ferries</title></head><body><nav><a href='/s'>Sport</a></nav>"
        f"<article><h1>Ferries</h1><p>{text * 5}</p><p>{STORY}</p></article></body></html>"
    ).encode()


def paths(site):
    return [path for path, _ in site.asked]


def in_turn(*replies):
    """A page that gives each reply once, and then the last one again."""
    left = list(replies)
    return lambda handler: handler.send(left.pop(0) if left[1:] else left[0])


@pytest.fixture
def site():
    with Site() as running:
        yield running


@pytest.fixture
def collect(desk, site, monkeypatch):
    def call(sources=f"{site.url}/feed", code=0, today=10, **limits):
        """Gives the archive's rows."""
        monkeypatch.setattr(oracle, "today", lambda: date(2024, 3, today))
        config = {"daily_oracle": {"feeds": {"seconds_between": 0} | limits}}
        write_json(desk.root / "config/eval_config.json", config)
        desk(f"oracle collect --feed {sources}", code)
        return read_lines(archive) if archive.exists() else []

    archive = desk.root / "dataset/archive.jsonl"
    return call


@pytest.mark.parametrize(
    "kind",
    [
        "text/xml",
        "text/html; charset=gb2312",
        "application/xml; charset=utf-8",
        "text/xml;charset=ISO-8859-1",
    ],
)
def test_a_gb2312_feed_is_read_whatever_the_server_calls_it(site, collect, kind):
    feed = rss(item("朱镕基", "渡轮加班。", "2024年3月1日 07:00", "/a/1.html"), encoding="GB2312")
    site.pages["/feed"] = Reply(
        gzip.compress(feed), headers={"Content-Type": kind, "Content-Encoding": "gzip"}
    )
    (row,) = collect()
    assert (row["title"], row["text"], row["date"]) == ("朱镕基", "渡轮加班。", "2024-03-01")
    assert (row["url"], row["source_domain"]) == (f"{site.url}/a/1.html", "127.0.0.1")


def test_markup_is_stripped_and_the_whole_text_beats_the_teaser(desk, site, collect):
    site.pages["/feed"] = rss(
        "<item><title>AT&amp;T &copy; Q&A&nbsp;1</title><description>Teaser</description><content:encoded>"
        "<![CDATA[<p>One &amp; <b>two</b> &lt; 3.</p><script>track()</script><p>Caf&eacute;<br>open</p>]]>"
        f"</content:encoded><pubDate>{MARCH_1}</pubDate></item>",
        item("Twice", "<p>Escaped twice</p>", MARCH_1),
        doctype='<!DOCTYPE rss [\n<!ENTITY nbsp "&#160;">\n]>\n',
    )
    site.pages["/atom"] = (
        b'<feed xmlns="http://www.w3.org/2005/Atom"><entry><title>Plain</title><link href="x/2"/>'
        b"<updated>2024-03-02T07:00:00+08:00</updated><content>1 &lt; 2, says &lt;IBM&gt;</content>"
        b"</entry></feed>"
    )
    rows = collect(f"{site.url}/feed {site.url}/atom")
    assert [(row["date"], row["title"], row["text"]) for row in rows] == [
        ("2024-03-01", "AT&T © Q&A 1", "One & two < 3.\nCafé\nopen"),
        ("2024-03-01", "Twice", "Escaped twice"),
        ("2024-03-02", "Plain", "1 < 2, says <IBM>"),
    ]
    assert rows[2]["url"] == f"{site.url}/x/2"
    assert len(load_articles(desk.root / "dataset/archive.jsonl")) == 3


def test_an_odd_date_is_read_and_a_useless_one_is_the_day_first_seen(desk, site, collect):
    odd = [
        "2024/3/1 8:00",
        "Fri Mar 1 08:00:00 CST 2024",
        "1 March 2024",
        "Fri, 1 Mar 24 08:00 GMT+8",
        "1709280000",
    ]
    useless = ["", "yesterday", "Thu, 01 Jan 1970 00:00:00 GMT", "0000-00-00", "2031-03-01", "2024-02-30"]
    site.pages["/feed"] = rss(*(item(f"T{n}", f"Text {n}", each) for n, each in enumerate(odd + useless)))
    rows = collect()
    assert [row["date"] for row in rows] == ["2024-03-01"] * 5 + ["2024-03-10"] * 6
    assert "6 articles had no usable date" in desk.err
    assert collect(today=11) == rows


def test_an_article_that_comes_again_keeps_its_first_text_and_date(site, collect):
    site.pages["/feed"] = rss(
        item("A", "Text a", MARCH_1, guid="1"),
        item("B", "Text b", MARCH_1, "/b"),
        item("C", "Text c", MARCH_1),
        item("D", "Text d", MARCH_1, "/d", guid="d-v1"),
        item("Friday's briefing", "Text e", MARCH_1, "/briefing", guid="e"),
        item("F", "Text f", MARCH_1),
    )
    first = collect()
    site.pages["/feed"] = rss(
        item("A, updated", "Edited a", "2024-03-05", guid="1"),
        item("B, updated", "Edited b", "2024-02-01", "/b?utm_source=rss#top"),
        item("C", "Text c", "2024-03-05"),
        item("D, updated", "Edited d", MARCH_1, "/d", guid="d-v2"),
        item("Tuesday's briefing", "Text g", "2024-03-05", "/briefing", guid="g"),
        item("F", "Edited f", MARCH_1),
        item("H", "Text h", MARCH_1, "/shared"),
        item("I", "Text i", MARCH_1, "/shared"),
    )
    rows = collect()
    assert len(first) == 6 and rows[:6] == first
    assert [row["text"] for row in rows[6:]] == ["Text g", "Text h", "Text i"]


def test_requests_are_conditional_unless_the_archive_is_gone(desk, site, collect):
    site.pages["/feed"] = Reply(rss(item("A", "Text")), headers={"ETag": '"1"', "Last-Modified": MARCH_1})
    rows = collect()
    assert collect() == rows and site.asked[1][1]["If-Modified-Since"] == MARCH_1
    assert "0 new articles, and 0 that" in desk.out
    (desk.root / "dataset/archive.jsonl").unlink()
    assert collect() == rows


def _endless(handler):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
    while True:
        handler.wfile.write(b"x" * 65536)


def _trickle(handler):
    for byte in b"HTTP/1.0 200 OK\r\nX: " + b"y" * 20:
        handler.wfile.write(bytes([byte]))
        time.sleep(0.1)


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
BOMB = {"doctype": f'<!DOCTYPE rss [<!ENTITY e0 "ha">{LAUGHS}]>'}
WIDE = {"doctype": f'<!DOCTYPE rss [\n<!ENTITY e "{"a" * 50_000}">\n]>'}
BROKEN = {
    "error page": (b"<!DOCTYPE html><html><body><h1>Sorry</h1></body></html>", "no RSS or Atom"),
    "empty": (b"", "no RSS or Atom"),
    "other JSON": (b'{"error": "no such feed"}', "no feed that is known"),
    "cut-off JSON": (b'{"items": [', "cut-off JSON"),
    "outage": (Reply(b"", 503), "HTTP 503"),
    "cut off": (rss(item("A", "A long text"))[:-40], "breaks off"),
    "endless": (_endless, "larger than 1 MB"),
    "gzip": (
        Reply(gzip.compress(bytes(5_000_000)), headers={"Content-Encoding": "gzip"}),
        "larger than 1 MB",
    ),
    "trickle": (_trickle, "within 1 s"),
    "loop": (Reply(b"", 302, {"Location": "/bad"}), "redirects more than"),
    "entities": (rss("<item><title>&e9;</title></item>", **BOMB), "XML entities"),
    "in utf-16": (rss("<item><title>&e9;</title></item>", encoding="utf-16", **BOMB), "XML entities"),
    "wide entity": (rss(f"<item><title>{'&e;' * 50_000}</title></item>", **WIDE), "XML entities"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_source_is_named_and_stops_no_other(desk, site, collect, fault):
    reply, message = BROKEN[fault]
    site.pages |= {"/bad": reply, "/feed": rss(item("A", "Text"))}
    bad = site.url.replace("//", "//me:hunter2@") + "/bad?api_key=hunter2"
    rows = collect(f"{bad} {site.url}/feed", code=1, max_megabytes=1, timeout=1 if fault == "trickle" else 30)
    assert [row["text"] for row in rows] == ["Text"]
    assert f"Error: {site.url}/bad?api_key=…: " in desk.err and message in desk.err
    written = "".join(path.read_text(encoding="utf-8") for path in (desk.root / "dataset").iterdir())
    assert "hunter2" not in desk.err + desk.out + written


def test_full_text_comes_from_the_feeds_host_or_one_that_is_listed(desk, site, collect):
    secret = desk.root / "local.html"
    secret.write_bytes(page("On disk. "))
    with Site() as other:
        other.pages |= {f"/{n}": page(f"Elsewhere {n}. ") for n in range(3)}
        site.pages |= {
            "/own": page("At home. "),
            "/hop": Reply(b"", 301, {"Location": "/moved"}),
            "/moved": page("Moved. "),
            "/away": Reply(b"", 302, {"Location": f"{other.url}/0"}),
            "/disk": Reply(b"", 302, {"Location": secret.as_uri()}),
        }
        disguised = f"{other.url}\\@127.0.0.1:{site.server_port}/2"
        links = ["/own", "/hop", "/away", f"{other.url}/1", "/disk", secret.as_uri(), disguised, "/gone"]
        site.pages["/feed"] = rss(*(item(f"T{n}", f"Teaser {n}", MARCH_1, to) for n, to in enumerate(links)))
        texts = [row["text"] for row in collect(f"{site.url}/feed --full_text")]
        assert "At home." in texts[0] and "Moved." in texts[1] and "Sport" not in texts[0]
        assert texts[2:] == [f"Teaser {n}" for n in range(2, 8)] and other.asked == []
        host = f"127.0.0.1:{other.server_port}"
        assert f"--allow_host {host}" in desk.err

        site.asked.clear()
        collect(f"{site.url}/feed --full_text")
        assert {"/own", "/hop"}.isdisjoint(paths(site))
        texts = [row["text"] for row in collect(f"{site.url}/feed --full_text --allow_host {host}")]
        assert "Elsewhere 0." in texts[2] and "Elsewhere 1." in texts[3] and texts[4] == "Teaser 4"


@pytest.mark.parametrize(
    "stated, encoding", [("GB2312", "gb18030"), ("utf-8", "utf-8"), ("ISO-8859-1", "utf-8"), ("odd", "utf-8")]
)
def test_a_page_is_read_in_the_encoding_that_its_server_states(site, collect, stated, encoding):
    body = page("朱镕基说，渡轮今天加班。").decode().encode(encoding)
    site.pages["/a"] = Reply(body, headers={"Content-Type": f"text/html; charset={stated}"})
    site.pages["/feed"] = rss(item("A", "Read more", MARCH_1, "/a"))
    assert "朱镕基说" in collect(f"{site.url}/feed --full_text")[0]["text"]


def test_a_page_that_is_down_is_fetched_next_time_and_requests_are_paced(site, collect, monkeypatch):
    feed = rss(item("A", "Read more", MARCH_1, "/a"), item("B", "Read more", MARCH_1, "/b"))
    site.pages |= {"/feed": Reply(feed, headers={"ETag": "1"}), "/a": page("Aaa. "), "/b": Reply(b"", 503)}
    assert len(collect(f"{site.url}/feed --full_text", code=1)) == 1
    site.pages["/b"] = page("Bbb. ")
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    assert "Bbb." in collect(f"{site.url}/feed --full_text", seconds_between=1000)[1]["text"]
    assert [round(each, -2) for each in pauses if each > 1] == [1000, 1000]


CHINESE = "河口大桥今天上午通车，两岸往来的时间缩短到十分钟。"
ENCODED = [
    (CHINESE, "gbk", "", ""),
    (CHINESE, "gbk", "utf-8", "ISO-8859-1"),
    (CHINESE, "utf-8", "gb2312", "gbk"),
    (CHINESE, "utf-16-le", "", ""),
    ("大橋今天上午正式通車，兩岸居民往來更方便。", "big5", "big5", "utf-8"),
    ("O ano em São Paulo, el año", "cp1252", "", "ISO-8859-1"),
    ("The mayor’s plan for the café is late", "cp1252", "utf-8", ""),
    ("It costs 5 € a day", "iso8859-15", "", "ISO-8859-15"),
    ("Мост через реку открыли во вторник", "cp1251", "", "ISO-8859-1"),
    ("Most został otwarty", "iso8859-2", "iso-8859-2", "ISO-8859-1"),
    ("Café", "utf-8", "hex", "no-such"),
    ("The bridge is open", "utf-16", "", "ISO-8859-1"),
    ("Café", "utf-8", "idna", "us-ascii"),
    ("The council has voted to…", "cp1252", "iso-8859-1", ""),
]


@pytest.mark.parametrize("text, encoding, declared, served", ENCODED)
def test_a_feed_and_a_page_are_read_in_their_true_encoding(site, collect, text, encoding, declared, served):
    def reply(document):
        return Reply(document.encode(encoding), headers={"Content-Type": f"text/xml; charset={served}"})

    feed = rss(item("A", text), item("B", "More", link="/b")).decode()
    site.pages["/feed"] = reply(feed.replace(' encoding="utf-8"', declared and f' encoding="{declared}"'))
    site.pages["/b"] = reply(page(text).decode().replace("<head>", f'<head><meta charset="{declared}">'))
    first, second = collect(f"{site.url}/feed --full_text")
    assert first["text"] == text and text * 5 in second["text"]


@given(
    st.sampled_from([(CHINESE, "utf-8"), (CHINESE, "gb2312"), ("Café – open", "utf-8"), ("It’s", "utf-8")]),
    st.integers(1, 60),
    st.booleans(),
    st.sampled_from(["", "text/xml; charset=iso-8859-1", "text/xml; charset=utf-8"]),
)
def test_a_teaser_cut_at_any_byte_spoils_no_other_story(written, length, declares, served):
    text, encoding = written
    data = rss(item("A", "CUT"), item("B", text), encoding=encoding)
    data = data if declares or "8859" in served or encoding != "utf-8" else data.partition(b"\n")[2]
    assert f">{text}<" in decoded(data.replace(b"CUT", text.encode(encoding)[:length]), "feed", served)


def test_a_stray_byte_spoils_no_feed_whose_server_misnames_utf_8():
    data = rss(item("A", "STRAY"), item("B", "Müller eröffnet die Brücke")).replace(b"STRAY", b"It\x92s late")
    assert "Müller eröffnet die Brücke" in decoded(
        data.partition(b"\n")[2], "feed", "text/xml; charset=latin1"
    )


def test_a_story_in_another_encoding_than_its_feed_stays_out_until_it_is_mended(desk, site, collect):
    feed = rss(item("A", CHINESE * 5), item("B", "MIXED"))
    site.pages["/feed"] = feed.replace(b"MIXED", "夜市今晚开业，摊位已经租满。".encode("gbk"))
    assert [row["text"] for row in collect()] == [CHINESE * 5] and "1 article had garbled" in desk.err
    site.pages["/feed"] = feed.replace(b"MIXED", "夜市开业".encode())
    assert collect()[1]["text"] == "夜市开业"


def test_a_date_in_another_language_or_zone_is_the_day_as_written(site, collect):
    dates = [
        "Tue, 05 Mar 2024 00:30:00 MEZ",
        "Tue, 05 Mar 2024 01:00:00 WIB",
        "周二, 05 3月 2024 01:00:00 +0800",
        "Di, 05 Mär 2024 09:00:00 +0100",
        "mar., 05 mars 2024 23:00:00 -0500",
        "2024-03-05 13:55:44.364419679 +0200 CEST",
    ]
    site.pages["/feed"] = rss(*(item(f"T{n}", f"Text {n}", each) for n, each in enumerate(dates)))
    assert [row["date"] for row in collect()] == ["2024-03-05"] * len(dates)


def test_a_caption_is_neither_the_text_nor_the_title(site, collect):
    picture = (
        '<media:content xmlns:media="http://search.yahoo.com/mrss/" url="/p.jpg">'
        "<media:title>Photo</media:title>"
        "<media:description>A worker walks past stacked containers.</media:description></media:content>"
    )
    site.pages["/feed"] = rss(item("Strike ends", "They voted.").replace("<title>", f"{picture}<title>"))
    assert [(row["title"], row["text"]) for row in collect()] == [("Strike ends", "They voted.")]


def test_a_json_feed_and_wordpress_posts_are_read_from_an_address(desk, site, collect):
    entry = {
        "id": "1",
        "title": "Pier",
        "content_html": "<p>It reopened.</p>",
        "date_published": "2024-03-05",
    }
    post = {
        "date": "2024-03-06T09:00:00",
        "title": {"rendered": "Bus&#8217;s"},
        "content": {"rendered": "<p>Late</p>"},
    }
    site.pages["/feed"] = json.dumps({"items": [entry]}).encode()
    site.pages["/posts"] = json.dumps([post | {"status": "draft", "content": {"raw": "No"}}, post]).encode()
    assert [
        (row["date"], row["title"], row["text"]) for row in collect(f"{site.url}/feed {site.url}/posts")
    ] == [
        ("2024-03-05", "Pier", "It reopened."),
        ("2024-03-06", "Bus’s", "Late"),
    ]
    assert "Left out 1 item" in desk.err


def test_a_saved_page_has_its_own_title_and_not_a_sidebars(desk, collect):
    (desk.root / "a.html").write_text(
        "<html><head><title>河口大桥通车_日报</title></head><body>"
        f"<div><h2>河口大桥通车</h2><p>{CHINESE * 9}</p></div>"
        '<div><h3 class="item-title"><a href="/x">秋天这样炖汤</a></h3></div></body></html>',
        encoding="utf-8",
    )
    assert collect("a.html")[0]["title"] == "河口大桥通车"


def test_rows_of_two_tables_may_have_the_same_id(desk, collect):
    for name in "ab":
        desk.write(f"in/{name}.csv", [{"id": 1, "date": "2024-03-01", "text": f"Text {name}"}])
    assert len(collect("in")) == 2


WALL = "We and our partners use cookies. Accept them, or change your privacy settings. "


@pytest.mark.parametrize(
    "refusal, links",
    [
        (Reply(b"", 403), "ab"),
        (page("Vi och våra partner använder kakor. "), "ab"),
        (page(WALL + STORY * 6), "a"),
        (page(f"Library a reopens in town. {WALL}"), "a"),
    ],
    ids=["forbidden", "one text for all", "a single wall", "a wall under the headline"],
)
def test_a_teaser_stands_in_for_a_refused_page_until_the_page_comes(desk, site, collect, refusal, links):
    items = [item(f"Library {name} reopens in town", f"Teaser {name}", MARCH_1, f"/{name}") for name in links]
    site.pages["/feed"] = Reply(rss(*items, item("Other", "Text")), headers={"ETag": "1"})
    site.pages |= {f"/{name}": refusal for name in links}
    before = collect(f"{site.url}/feed --full_text")
    assert [row["text"] for row in before] == [*(f"Teaser {name}" for name in links), "Text"]
    assert "kept the feed's own text" in desk.err

    site.pages |= {f"/{name}": page(f"Library {name} is open. ") for name in links}
    after = collect(f"{site.url}/feed --full_text", today=11)
    assert all(f"Library {name} is open." in row["text"] for name, row in zip(links, after, strict=False))
    assert [row | {"text": ""} for row in after] == [row | {"text": ""} for row in before]
    assert "got the full text" in desk.err and after[-1] == before[-1]


def test_a_story_about_cookies_is_no_wall_and_its_page_is_read_once(site, collect):
    story = item("Regulator fines shop over cookies", "", MARCH_1, "/a")
    site.pages["/feed"] = rss(story, item("Whole", STORY * 20, MARCH_1, "/b"))
    site.pages |= {"/a": page("The regulator fined a shop for its cookies. "), "/b": page("Short. ")}
    rows = collect(f"{site.url}/feed --full_text")
    assert "fined a shop" in rows[0]["text"] and rows[1]["text"] == (STORY * 20).strip()
    site.asked.clear()
    assert collect(f"{site.url}/feed --full_text") == rows and paths(site) == ["/feed"]


def test_robots_txt_is_obeyed_for_pages_and_their_redirects(desk, site, collect):
    site.pages["/feed"] = rss(
        *(item(name, f"On {name}", link=f"/{name}") for name in ("a.amp", "b", "c", "d"))
    )
    site.pages |= {"/a.amp": page("A. "), "/b": page("B. "), "/c": Reply(b"", 302, {"Location": "/a.amp"})}
    site.pages["/robots.txt"] = Reply(b"", 503)
    assert collect(f"{site.url}/feed --full_text", code=1) == []
    assert set(paths(site)) == {"/feed", "/robots.txt"}
    site.asked.clear()
    site.pages["/robots.txt"] = b"User-agent: newseval\nDisallow: /*.amp$\nDisallow: /d\nDisallow: /feed"
    assert len(collect(f"{site.url}/feed --full_text")) == 4
    assert paths(site) == ["/feed", "/robots.txt", "/b", "/c"] and "3 articles kept" in desk.err


def test_a_short_retry_after_is_awaited_and_a_long_one_ends_the_visit(desk, site, collect, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    feed = rss(*(item(name, f"On {name}", link=f"/{name}") for name in "abc"))
    site.pages["/feed"] = in_turn(Reply(b"", 503, {"Retry-After": "20"}), feed)
    site.pages["/a"] = Reply(b"", 429, {"Retry-After": "120"})
    assert collect(f"{site.url}/feed --full_text", code=1) == []
    assert paths(site) == ["/feed", "/feed", "/robots.txt", "/a"]
    assert round(max(pauses), -1) == 20 and "3 pages left for next time" in desk.err


def test_a_redirect_may_have_a_chinese_target_and_need_a_cookie(site, collect):
    def door(handler):
        target = {"Location": "/新闻".encode().decode("latin-1")}
        first = {"Location": "/a", "Set-Cookie": "seen=1"}
        handler.send(Reply(b"", 302, target if handler.headers["Cookie"] == "seen=1" else first))

    site.pages |= {"/feed": rss(item("A", "More", link="/a")), "/a": door, quote("/新闻"): page("Found. ")}
    assert "Found." in collect(f"{site.url}/feed --full_text")[0]["text"]


def test_a_folder_of_tables_text_markdown_and_html(desk, collect):
    desk.write(
        "in/wire.csv",
        [{"日期": "2024-03-01", "正文": "<p>渡轮</p>"}, {"日期": "", "正文": "Shares of <IBM>"}],
    )
    for name, data in {
        "2024-03-02 港口.txt": "港口\r\n\r\n港口今天开通两条新的渡轮航线。".encode("gb18030"),
        "b.md": b"---\ndate: 2024-03-03\n---\n# Vote\n\nThe **board** [voted](https://example.org).\n",
        "c.html": page("Late boats. ").replace(
            b"<title>", b'<meta property="article:published_time" content="2024-03-04T08:00"><title>'
        ),
        "d.xml": rss(item("D", "Text d", "2024-03-05")),
        "e.pdf": b"%PDF",
        "f.csv": b"when,story\n1,2\n",
    }.items():
        (desk.root / "in" / name).write_bytes(data)
    rows = sorted(collect("in nowhere", code=1), key=lambda row: row["date"])
    assert "e.pdf" in desk.err and "f.csv has no column text" in desk.err and "nowhere does not" in desk.err
    assert "Late boats." in rows[3]["text"] and "Sport" not in rows[3]["text"]
    assert [(row["date"][-2:], row["title"], row["text"]) for row in rows[:3] + rows[4:]] == [
        ("01", "", "渡轮"),
        ("02", "港口", "港口今天开通两条新的渡轮航线。"),
        ("03", "Vote", "The board voted."),
        ("05", "D", "Text d"),
        ("10", "", "Shares of <IBM>"),
    ]
    (desk.root / "in/b.md").write_text("# Vote\n\nThe board voted again.")
    assert len(collect("in", code=1, today=11)) == 6


def test_half_a_line_is_dropped_and_other_damage_is_never_written_over(desk, site, collect):
    site.pages["/feed"] = rss(item("A", "Text a"), item("B", "Text b"))
    rows, path = collect(), desk.root / "dataset/archive.jsonl"
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    assert collect() == rows
    path.write_bytes(whole.splitlines()[0])
    assert collect() == rows
    path.write_bytes(b"date,text\n" + whole)
    desk(f"oracle collect --feed {site.url}/feed", code=2)
    assert "line 1" in desk.err and path.read_bytes() == b"date,text\n" + whole


@given(
    st.lists(
        st.sampled_from(["<p>", "</p>", "<b>", "<br/>", "<!-- c -->", "<![if x]>", "word", " ", "&amp;"])
    )
)
def test_stripping_keeps_every_word_and_no_tag(pieces):
    words = "".join(each for each in pieces if each in ("word", "&amp;")).replace("&amp;", "&")
    assert "".join(html_text("".join(pieces)).split()) == words
