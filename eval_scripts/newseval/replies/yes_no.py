"""Whether a reply says yes or no."""

import re

from newseval.replies._text import plain


def read_yes_no(reply: str) -> str | None:
    found = re.search(r"(?i)(?:\b(yes|no)|^(不会|否|不是|会|是的?))(?=$|[\n.,!'\"。])", plain(reply))
    if not found:
        return None
    return "Yes" if found[0].lower().startswith(("yes", "会", "是")) else "No"
