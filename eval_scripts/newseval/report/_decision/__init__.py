"""From scores to a decision: the recommendation, the gate and --until_clear. See docs/decide.md."""
