"""The three steps that every benchmark goes through: answer, judge, score."""
