import pytest

from newseval import Check, Rubric, Task

TASK_FILE = """\
from newseval import Check, Rubric, Task

task = Task(
    name="headlines",
    data="articles.csv",
    prompt="Write a headline:\\n\\n{article}",
    graders=[
        Check("fits", lambda item, answer: len(answer) <= 20),
        Rubric("clear", "{article}\\n\\nHeadline: {answer}\\nHow clear, from 1 to 5?", scale=(1, 5)),
    ],
    group_by=["desk"],
)
"""


@pytest.fixture
def task_file(room):
    rows = [f"Story {n} of the day.,{'city' if n % 2 else 'sport'}" for n in range(8)]
    (room.root / "articles.csv").write_text("\n".join(["article,desk", *rows]))
    (room.root / "headlines.py").write_text(TASK_FILE)
    room.model = lambda prompt: "Short" if int(prompt.split()[4]) % 2 else "A headline that runs on and on"
    room.judge = lambda prompt: "Rating: 4"
    return room.root / "headlines.py"


@pytest.fixture
def task():
    return Task(
        "headlines",
        [{"article": f"Story {n}.", "desk": "city" if n % 2 else "sport", "note": n} for n in range(30)],
        "{article}",
        [Check("fits", lambda item, answer: len(answer) <= 20), Rubric("clear", "{article} {answer}")],
        group_by=["desk"],
    )
