"""AlignBench (Liu et al., arXiv 2311.18743): Chinese questions, graded 1 to 10 against a reference.

An item: {"question_id": 1, "category": "数学计算", "subcategory": "初等数学", "question": …, "reference": …}
An answer row adds `answer`, and a judgment row adds the judge's `judgment`, its `rating` and its `score`.
"""

from ._benchmark import AlignBench
from ._items import CATEGORIES, OVERALL, SCALE

__all__ = ["CATEGORIES", "OVERALL", "SCALE", "AlignBench"]
