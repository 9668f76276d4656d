"""Articles as newsrooms export them. The samples are model-written."""

import json
import zipfile
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newseval.benchmarks.newsroom.articles import article_of
from newseval.messages import UserError, forget_notices
from newseval.news.exports import iter_articles, read_document
from newseval.news.markup import html_text, plain_text
from support import read_json, read_lines, write_json

TITLE = "Pier reopens & fares fall"
LINES = [
    "The pier didn’t open on time, says R&D chief Zoë Ito.",
    "Fares are < 3 euros [sic] for 8,400¹ people.",
]
TEXT = "\n".join(LINES)
HTML = (
    '<!-- wp:paragraph --><p class="lead">The pier didn&#8217;t <b>open</b> on\n time, says R&amp;D chief '
    'Zo&euml;&nbsp;Ito.</p><figure><img width="640" src="a.jpg"><figcaption>The pier</figcaption></figure>'
    "<script>track(640)</script><p>Fares are &lt; 3 euros [sic] for 8,400<sup>1</sup> people.</p>"
)
CLASSIC = (
    f'[caption id="a_1" width="640"]<img src="a.jpg" /> Pier [AP][/caption]\n\n{escape(LINES[0])}\x0b\n\n'
    f'[gallery ids="1,2"]\n\n[embed]https://v.example/640[/embed]\n[box]{escape(LINES[1])}[/box]'
)
DAY = "2024-03-05T09:00:00"
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def wxr(*items):
    return (
        '\n<?xml version="1.0" encoding="UTF-8" ?>\n<rss xmlns:wp="http://wordpress.org/export/1.2/" '
        'xmlns:content="http://purl.org/rss/1.0/modules/content/" '
        'xmlns:excerpt="http://wordpress.org/export/1.2/excerpt/"><channel><title>Gazette</title>'
        f"<wp:tag><wp:tag_name>Sea</wp:tag_name></wp:tag>{''.join(items)}</channel></rss>"
    )


def post(body, status="publish", kind="post", password=""):
    return (
        f"<item><title><![CDATA[{escape(TITLE)}]]></title><excerpt:encoded>Teaser</excerpt:encoded>"
        f"<content:encoded><![CDATA[{body}]]></content:encoded><wp:post_date>2024-03-05 09:00</wp:post_date>"
        f"<wp:status>{status}</wp:status><wp:post_type>{kind}</wp:post_type>"
        f"<wp:post_password>{password}</wp:post_password>"
        "<wp:comment><wp:comment_content>First!</wp:comment_content></wp:comment></item>"
    )


def rest(body, **more):
    rendered = {"title": {"rendered": escape(TITLE)}, "content": {"rendered": body, "protected": False}}
    return {"id": 7, "date": DAY, "status": "publish", "type": "post"} | rendered | more


def ghost(body, **more):
    own = {"title": TITLE, "html": body, "lexical": "{}", "published_at": f"{DAY}.000Z"}
    return own | {"status": "published", "type": "post", "authors": [{"url": "x"}]} | more


def newsml(content, status="usable", kind="text", more=""):
    return (
        '<newsItem xmlns="http://iptc.org/std/nar/2006-10-01/" guid="urn:x:1"><itemMeta>'
        f'<itemClass qcode="ninat:{kind}"/><versionCreated>{DAY}Z</versionCreated>{more}'
        f'<pubStatus qcode="stat:{status}"/></itemMeta><contentMeta><headline> {escape(TITLE)}</headline>'
        f"</contentMeta><contentSet>{content}</contentSet></newsItem>"
    )


def message(*items):
    return f'<newsMessage xmlns="http://iptc.org/std/nar/2006-10-01/"><itemSet>{"".join(items)}</itemSet></newsMessage>'


def word(path, body, prolog="", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        document = f'{prolog}<w:document xmlns:w="{WORD}"><w:body>{body}</w:body></w:document>'
        archive.writestr("word/document.xml", document)
    return path


def run(text, style=""):
    return f"<w:r><w:rPr>{style}</w:rPr><w:t>{escape(text)}</w:t></w:r>"


PARAGRAPHS = "".join(f"<p>{escape(line)}\n  </p>" for line in LINES).replace(" on ", "\n   on ")
NITF = (
    '<inlineXML><nitf xmlns="http://iptc.org/std/NITF/2006-10-18/"><body><body.head><byline>By Ito</byline>'
    f"</body.head><body.content><media><media-caption>The pier</media-caption></media>{PARAGRAPHS}"
    "</body.content></body></nitf></inlineXML>"
)
XHTML = (
    '<inlineXML><h:html xmlns:h="http://www.w3.org/1999/xhtml"><h:head><h:title/></h:head>'
    f"<h:body>{PARAGRAPHS.replace('p>', 'h:p>')}</h:body></h:html></inlineXML>"
)
SECRET = "<p>Unchecked notes.</p>"
# Each with the number of items that it holds besides the article.
FORMATS = {
    "plain.jsonl": ({"date": DAY, "title": TITLE, "text": TEXT}, 0),
    "cms.json": ([{"date": DAY, "headline": TITLE, "body": HTML}, {"body": SECRET, "Status": "Draft"}], 1),
    "escaped.json": ([{"post_date": DAY, "post_title": escape(TITLE), "post_content": escape(HTML)}], 0),
    "blocks.xml": (wxr(post(HTML), post(SECRET, "draft"), post(SECRET, "inherit", "attachment")), 2),
    "classic.wxr": (wxr(post(SECRET, password="x"), post(CLASSIC), post(SECRET, kind="wp_block")), 2),
    "rest.json": ([rest(SECRET, status="future"), rest(HTML), rest(SECRET, type="page")], 2),
    "pages.json": (json.dumps([rest(HTML)]) + json.dumps([rest(SECRET, status="draft")]), 1),
    "ghost.json": ({"db": [{"meta": {}, "data": {"posts": [ghost(HTML), ghost(SECRET, type="page")]}}]}, 1),
    "ghost_api.json": ({"posts": [ghost(None, plaintext="\n\n".join(LINES)), ghost("", status="sent")]}, 1),
    "ninjs1.json": (
        {"versioncreated": DAY, "headline": TITLE, "body_text": " ".join(LINES), "body_html": HTML},
        0,
    ),
    "ninjs3.json": (
        {
            "versionCreated": DAY,
            "headlines": [{"role": "sub", "value": "Later"}, {"role": "main", "value": TITLE}],
            "bodies": [{"contentType": "text/html", "value": HTML}],
            "associations": [{"title": "The pier", "type": "picture"}],
        },
        0,
    ),
    "ninjs.jsonl": (
        "\n".join(
            json.dumps({"firstcreated": DAY, "headline": TITLE, "body_text": "\r\n\r\n".join(LINES)} | more)
            for more in (
                {},
                {"pubstatus": "canceled"},
                {"type": "picture"},
                {"embargoed": "2999-01-01T00:00Z"},
            )
        ),
        3,
    ),
    "nitf.xml": (newsml(NITF), 0),
    "message.xml": (message(newsml(XHTML), newsml(NITF, "withheld"), newsml("", kind="picture")), 2),
    "data.xml": (newsml(f"<inlineData>{escape(TEXT)}</inlineData>"), 0),
    "feed.json": (
        {"title": "G", "items": [{"title": TITLE, "content_html": HTML, "date_published": DAY}]},
        0,
    ),
    "2024-03-05.txt": (f"{TITLE}\r\n\r\n" + "\r\n".join(LINES), 0),
    "2024-03-05.md": (f"# {TITLE}\n\n" + "\n\n".join(LINES).replace("open on", "*open*\non"), 0),
    "2024-03-05.html": (f"<html><title>Untitled</title><body><h1>{escape(TITLE)}</h1>{HTML}", 0),
}


def saved(folder, name, encoding="utf-8"):
    content = FORMATS[name][0]
    content = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    (folder / name).write_bytes(content.encode(encoding))
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_article_and_counts_the_rest(tmp_path, capsys, name, encoding):
    forget_notices()
    (row,) = iter_articles(path := saved(tmp_path, name, encoding))
    assert (row.values["title"], row.values["text"], row.values["date"][:10]) == (TITLE, TEXT, DAY[:10])
    said, others = capsys.readouterr().err, FORMATS[name][1]
    assert f"Left out {others} item" in said if others else not said
    assert read_document(path).replace("\n\n", "\n") == f"{TITLE}\n{TEXT}"


@pytest.mark.parametrize(
    "text",
    [
        " Shares of <IBM> & <AT&T.N> rose; a<b, c > d.\r\n\r\n  Q&A; R&D; https://x.example/?a=1&copy=2 ",
        'He said "[the mayor] left [sic]" [1], and[/or] [where n=12] the [gallery] of [jo_bloggs] was full.',
        "[video]\n《规划》<征求意见稿>发布\u3000\u3000 <3 <a@b.example>",
    ],
)
def test_plain_text_stays_byte_for_byte(text):
    assert plain_text(text) == text


@given(st.text(st.sampled_from([*"<>&[]=\"' \r\n\tx1中", "\ud800"])))
def test_brackets_alone_are_no_markup(text):
    assert plain_text(text := text.replace("[x", "[ x")) == text


MARKUP = ["<p>", "</p>", "<b>", "<br/>", "<!-- c -->", "<![if x]>", "</body>", "<td>", '[x a="1"]', " "]


@given(st.lists(st.sampled_from([*MARKUP, "word", "&amp;"])))
def test_every_word_stays_and_no_markup(pieces):
    words = "".join(each for each in pieces if each not in MARKUP).replace("&amp;", "&")
    assert "".join(html_text("".join(pieces)).split()) == words


def test_tags_that_are_never_closed_lose_nothing():
    assert html_text("<font>" * 5000 + "deep<p>end") == "deep\nend"


@pytest.mark.parametrize(
    "stated, used, text",
    [
        ("windows-1251", "cp1251", "Паром снова ходит."),
        ("big5", "cp950", "船票在這裏賣€5。"),
        ("latin1", "cp1252", "It’s a café."),
        ("Shift_JIS", "cp932", "①番の橋が開通した。"),
    ],
)
def test_xml_is_read_in_the_encoding_that_it_states(tmp_path, stated, used, text):
    export = wxr(post(text)).replace("UTF-8", stated)
    for encoding in (used, "utf-8"):
        (tmp_path / "a.xml").write_bytes(export.encode(encoding, "xmlcharrefreplace"))
        assert read_document(tmp_path / "a.xml") == f"{TITLE}\n{text}"


def test_a_draft_can_be_checked_and_two_stories_cannot(tmp_path):
    (path := tmp_path / "a.xml").write_text(wxr(post(SECRET, "draft")))
    assert read_document(path) == f"{TITLE}\nUnchecked notes."
    with pytest.raises(UserError, match="no published article"):
        list(iter_articles(path))
    path.write_text(wxr(post("One"), post("Two")))
    with pytest.raises(UserError, match="holds 2 articles"):
        read_document(path)


def test_word_is_read_with_its_changes_accepted(tmp_path):
    cells = "".join(f"<w:tc><w:p>{run(cell)}</w:p></w:tc>" for cell in ("Adults", "3"))
    word(
        tmp_path / "a.docx",
        f'<w:p>{run("SLUG")}</w:p><w:p><w:pPr><w:pStyle w:val="Title"/></w:pPr>{run("Pier opens.")}</w:p>'
        f"<w:p><w:pPr><w:tabs><w:tab/></w:tabs><w:rPr><w:del/></w:rPr></w:pPr>{run('It had 8')}</w:p>"
        f"<w:p><w:del><w:r><w:tab/><w:delText>9</w:delText></w:r></w:del><w:ins>{run('0 <b>')}</w:ins>"
        f"<w:moveFrom>{run('moved')}</w:moveFrom>{run('note to self', '<w:vanish/>')}"
        f"<w:r><w:instrText>HYPERLINK</w:instrText></w:r><w:hyperlink>{run(' posts.')}</w:hyperlink></w:p>"
        f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>",
    )
    for name in ("~$a.docx", ".~lock.a.docx#", "._a.docx"):
        (tmp_path / name).write_bytes(b"\x05owner")
    (row,) = iter_articles(tmp_path)
    assert row.values["title"] == "Pier opens."
    assert row.values["text"] == "SLUG\nPier opens.\nIt had 80 <b> posts.\nAdults 3"


def test_a_short_first_sentence_is_no_title(tmp_path):
    for number, text in enumerate(
        ("It opened.\nAll came.", "It opened on\ntime.", "大桥通车了。\n很多人来了。")
    ):
        (tmp_path / f"{number}.txt").write_text(text, encoding="utf-8")
        assert [row.values["text"] for row in iter_articles(tmp_path / f"{number}.txt")] == [text]


@pytest.mark.parametrize(
    "line", ["It treats mind, body, and soul.", "Mind, body, soul", "Content", "正文", "形式，内容，都要好。"]
)
def test_a_story_that_holds_a_columns_name_is_no_table(tmp_path, line):
    text = f"A clinic opened.\n{line}\nIts director, Ann Lee, was pleased."
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    assert [row.values["text"] for row in iter_articles(tmp_path / "a.txt")] == [text]


@pytest.mark.parametrize(
    "table", ["text\nOne\nTwo", "title, body\nA, One\nB, Two", "May's stories\nno;正文\n1;One\n2;Two"]
)
def test_a_table_may_be_named_as_a_text(tmp_path, table):
    (tmp_path / "a.txt").write_text(table, encoding="utf-8")
    assert [row.values["text"] for row in iter_articles(tmp_path / "a.txt")] == ["One", "Two"]


LAUGHS = (
    '<!DOCTYPE a [<!ENTITY e0 "ha">'
    + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    + "]>"
)


def test_bombs_and_damage_are_refused(tmp_path):
    def file(name, content, size=0):
        with (tmp_path / name).open("w") as out:
            out.write(content)
            out.truncate(size or len(content))
        return tmp_path / name

    laughing = wxr("<item><title>&e9;</title></item>").replace("<rss", f"{LAUGHS}<rss")
    for path, cause in {
        word(tmp_path / "bomb.docx", " " * 21_000_000): "limit for one article is 20 MB unpacked",
        word(tmp_path / "tags.docx", "<w:p/>" * 500_000): "and 500,000 tags",
        word(tmp_path / "bzip.docx", "", method=zipfile.ZIP_BZIP2): "is damaged",
        word(tmp_path / "laughs.docx", "<w:t>&e9;</w:t>", LAUGHS): "is damaged",
        file("renamed.docx", "Text"): "is no Word document",
        file("laughs.xml", laughing): "declares XML entities",
        file("huge.xml", wxr(), 600_000_000): "limit for an export is 500 MB",
        file("cut.xml", wxr(post("One"), post("Two"))[:-30]): "line 3: the XML is broken or cut off",
        file("feed.xml", "<rss><channel/></rss>"): "collect --feed",
    }.items():
        with pytest.raises(UserError, match=f"{path.name}.*{cause}"):
            list(iter_articles(path))


def prompts(room, path, *flags, name="m"):
    """What a model is asked for the headlines of an archive."""
    room.server.reply = lambda call: "A headline"
    newsroom = ["--benchmark", "newsroom", "--tasks", "headline", "--base_url", room.server.url]
    room.script("BaseCallApi.py", *newsroom, "--model_name", name, "--data_path", path, *flags)
    return sorted(call.prompt for call in room.calls)


def test_a_folder_of_every_format_is_one_article_and_one_prompt(room):
    (folder := room.root / "in").mkdir()
    plain = prompts(room, saved(folder, "plain.jsonl"), name="plain")
    for name in FORMATS:
        saved(folder, name)
    word(folder / "2024-03-05.docx", "".join(f"<w:p>{run(line)}</w:p>" for line in (TITLE, *LINES)))
    assert prompts(room, folder, "--start_date", "2024-03-05") == plain
    assert len(plain) == 1 and TEXT in plain[0] and TITLE not in plain[0]


BRIDGE, BODY = "河口大桥提前半年通车", "河口大桥今天上午开放。\n往来只要十分钟。"


@pytest.mark.parametrize(
    "title, text, left",
    [
        (BRIDGE, f"原标题：{BRIDGE}\n{BODY}", BODY),
        ("", f"　　原标题: 大桥通了！ 居民欢呼\n\n{BODY}", BODY),
        (BRIDGE, f"（原标题：大桥通了（图））{BODY}", BODY),
        (BRIDGE, f"{BODY}(本文原题为《大桥通了》)", BODY),
        (BRIDGE, f"原标题：{BRIDGE}{BODY}", BODY),
        (BRIDGE, f"{BRIDGE} {BODY}", BODY),
        (f"{BRIDGE}_河口网", f"首页\n新闻 > 本地 > {BRIDGE}\n{BRIDGE}\n{BODY}", f"首页\n{BODY}"),
        ("Pier ‘reopens’ | Gazette", "Menu\n\nPIER 'REOPENS'\n\nIt did.", "Menu\n\nIt did."),
        ("Pier reopens", "It did.\n(Original headline: Pier is back)", "It did."),
        (BRIDGE, f"报纸发表《{BRIDGE}》。 编辑改了原标题。\n\n\n{BODY}", None),
        ("Pier reopens", "Pier reopens on Tuesday after\nrepairs.", None),
    ],
)
def test_no_headline_reaches_the_model(title, text, left):
    assert article_of({"title": title, "text": text}, clean=True)["text"] == (left or text)


def test_a_run_that_paid_for_markup_and_headlines_pays_nothing_again(room):
    rows = [{"date": DAY, "title": BRIDGE, "text": f"原标题：{BRIDGE}\n{BODY}"}, {"date": DAY, "text": HTML}]
    path = write_json(room.root / "a.json", rows)
    room.configure(newsroom={"clean_articles": False})
    as_given = prompts(room, path)
    assert HTML in as_given[0] and BRIDGE in as_given[1]
    room.configure(newsroom={})
    manifest = read_json(saved_at := room.file("newsroom_run.json", "m"))
    del manifest["setups"]["answers"][0]["prompts"]["built-in"]["newsroom"]["clean_articles"]
    write_json(saved_at, manifest)

    assert prompts(room, path) == []
    (export := room.root / "b.xml").write_text(wxr(post(HTML)), encoding="utf-8")
    assert TEXT in prompts(room, export)[0]
    english, chinese = prompts(room, path, "--fresh")
    assert TEXT in english and BODY in chinese and BRIDGE not in chinese


def test_answers_are_graded_against_plain_text_unless_a_judge_was_paid_for_the_markup(room, monkeypatch):
    rows = [{"text": HTML, "output": "The pier drew 640 complaints.", "status": "draft"}]
    room.server.reply = lambda call: '{"unsupported": [], "quality": 4}'

    def judged(name):
        flags = ["--gpt_eval", "--judge", "judge", "--judge_base_url", room.server.url]
        path = write_json(room.root / f"{name}.json", rows)
        room.script("calculateScore.py", "--benchmark", "newsroom", "--answers", path, *flags)
        records = read_lines(room.file("newsroom_records.jsonl", name))
        return [TEXT in call.prompt for call in room.calls], records[0]["metric"], records[0]["score"]

    with monkeypatch.context() as earlier:
        earlier.setattr("newseval.news.exports.plain_text", str)
        assert judged("old") == ([False], "facts", 1)
    assert judged("old")[0] == []
    assert judged("new") == ([True], "facts", 0)
