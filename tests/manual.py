"""The code blocks of the manual's page on tasks, as a user would follow them."""

import re
import shlex

import pandas

from support import REPO

PAGE = (REPO / "docs/own-benchmark.md").read_text(encoding="utf-8")


def lay_out(room):
    """Saves the page's files in the root. Gives its program, and its commands for the scripted server."""
    program = ""
    for name, code in re.findall(r"(?:Save this as `(\S+)`[^\n]*\n\n)?```python\n(.*?)```", PAGE, re.DOTALL):
        if name:
            (room.root / name).write_text(code, encoding="utf-8")
        else:
            program += code
    rows = [
        {"article": f"The council met on day {n} and agreed to mend the old bridge.", "desk": "city"}
        for n in range(12)
    ]
    pandas.DataFrame(rows).to_excel(room.root / "articles.xlsx", index=False)
    url = room.server.url
    room.server.reply = lambda call: "4" if "How clear" in call.prompt else "E"
    commands = [
        shlex.split(line, comments=True)[1:]
        for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    ]
    commands.insert(0, ["run", "--benchmark", "quiz.py", "--model_name", "m"])
    return program, [
        words + ["--base_url", url, "--judge_base_url", url] * (words[0] == "run") for words in commands
    ]
